// The .pict files of pix2pix generators.
#pragma once

#include <span>

#include "graph/graph.h"

namespace impasto {

/// The format has no signature, but it starts with a length and a JSON array, as no ONNX file does.
bool looks_like_pict(std::span<const std::byte> start);
constexpr std::size_t kPictStartBytes = 5;

/// The generator, which takes and gives NCHW in -1..1.
Graph parse_pict(std::span<const std::byte> file);

/// A generator whose first layer has this many channels, and whose weights are all zero.
Graph blank_generator(std::int64_t width);
/// The file of a generator that came from either of those. Its weights are rounded to 256 levels.
std::string write_pict(const Graph& generator);

}  // namespace impasto
