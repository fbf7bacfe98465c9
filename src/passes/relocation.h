// Changes the storage and the memory layout of intermediate tensors.
#pragma once

#include <functional>

#include "passes/rewriter.h"

namespace impasto {

/// Returns the view after its storage's pitch changes from `pitch` to `new_pitch`, or nullopt if an axis
/// crosses the end of a row.
std::optional<View> with_pitch(View view, std::int64_t pitch, std::int64_t new_pitch);

using ViewMove = std::function<std::optional<View>(const View&)>;
/// Returns the step with `move` applied to each of its views of a storage, if all of those can move.
std::optional<Primitive> redirected(const Rewriter& rewriter, StepId step, StorageId storage,
                                    const ViewMove& move);

/// Returns what a view of `part`'s storage becomes once `part` moves to `place`, which has the same shape.
std::optional<View> relocated(const View& view, const View& part, const View& place, const Program& program);

/// Redirects the writer and the readers of `part`, which covers its storage, to `place`. Returns false and
/// changes nothing unless all of them can be redirected.
bool relocate(Rewriter& rewriter, const View& part, const View& place);

/// Pads the pixel pitch to a multiple of `alignment` elements, in the tensors of `type` that convolutions
/// use. A transformer's 180 channels are then vector-aligned, as 192 would be.
void align_pixels(Program& program, DataType type, int alignment);

}  // namespace impasto
