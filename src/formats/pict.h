// Reads and writes .pict files, which hold the weights of pix2pix generators.
#pragma once

#include <span>

#include "graph/graph.h"

namespace impasto {

/// Detects the format. It has no signature, but starts with a length and a JSON array, as no ONNX file does.
bool looks_like_pict(std::span<const std::byte> start);
constexpr std::size_t kPictStartBytes = 5;

/// Returns the generator's graph, which takes and returns NCHW in -1..1.
Graph parse_pict(std::span<const std::byte> file);

/// Returns a generator whose first layer has `width` channels, and whose weights are all zero.
Graph blank_generator(std::int64_t width);
/// Serialises a generator from `parse_pict` or `blank_generator`. Its weights are quantised to 256 levels.
std::string write_pict(const Graph& generator);

}  // namespace impasto
