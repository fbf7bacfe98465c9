#pragma once

#include <optional>
#include <string>

#include "frames/detection/graph_index.h"
#include "frames/signature/ranges.h"

namespace impasto::detection {

/// Infers an input's normalisation from the graph's first constants. It recognises preprocessing that
/// converts one standard normalisation to another, such as a division by 255, and the calibrated range of a
/// quantiser.
std::optional<Normalization> normalization_from_preprocessing(const GraphIndex& index,
                                                              const std::string& input,
                                                              const Normalization& imagenet);

}  // namespace impasto::detection
