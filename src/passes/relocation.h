// Changes the storage and the memory layout of intermediate tensors.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// Returns what a view of `part`'s storage becomes once `part` moves to `place`, which has the same shape.
std::optional<View> relocated(const View& view, const View& part, const View& place, const Program& program);

/// Redirects the writer and the readers of `part`, which covers its storage, to `place`. Returns false and
/// changes nothing unless all of them can be redirected.
bool relocate(Rewriter& rewriter, const View& part, const View& place);

/// Pads the pixel pitch to a multiple of `alignment` elements, in the tensors of `type` that convolutions
/// use. A transformer's 180 channels are then vector-aligned, as 192 would be.
void align_pixels(Program& program, DataType type, int alignment);

}  // namespace impasto
