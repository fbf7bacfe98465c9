// Changes where and how an intermediate tensor lies in memory.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// What a view of `part`'s storage becomes once the part lies at `place`, which has its shape.
std::optional<View> relocated(const View& view, const View& part, const View& place, const Program& program);

/// Has the steps that write and read `part`, which is all of its storage, use `place`, if they all can.
bool relocate(Rewriter& rewriter, const View& part, const View& place);

/// Spaces the pixels of tensors of that type a multiple of `alignment` elements apart, where convolutions use
/// them. A transformer's 180 channels then lie in vectors, as 192 would.
void align_pixels(Program& program, DataType type, int alignment);

}  // namespace impasto
