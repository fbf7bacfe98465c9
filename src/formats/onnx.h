#pragma once

#include <filesystem>
#include <span>

#include "graph/graph.h"

namespace impasto {

/// Reads an ONNX file, and the external data files beside it. Errors name the file.
Graph read_onnx(const std::filesystem::path& file);

/// Parses ONNX from memory, which need not outlive the call. External data files are looked up in `folder`.
Graph parse_onnx(std::span<const std::byte> bytes, const std::filesystem::path& folder);

}  // namespace impasto
