#pragma once

#include <string>

#include "frames/detection/graph_index.h"
#include "impasto/frames.h"

namespace impasto::detection {

/// Returns the interval in which a value lies for any input, by interval arithmetic from the last clips and
/// saturating activations onwards. An unbounded end is infinite.
ValueRange bounds_of(const GraphIndex& index, const std::string& value);

/// Returns whether both ends of `bounds` equal those of `range`, to within 1% of its width.
bool spans(ValueRange bounds, ValueRange range);

}  // namespace impasto::detection
