#pragma once

#include <optional>
#include <string>

#include "frames/detection/graph_index.h"
#include "frames/signature/ranges.h"

namespace impasto::detection {

/// Reads the convention of an input from the graph's first constants: those of a normalisation that turns it
/// into another usual one, such as a division by 255, or the range that a quantiser has recorded.
std::optional<Convention> convention_from_preprocessing(const GraphIndex& index, const std::string& input,
                                                        const Convention& imagenet);

}  // namespace impasto::detection
