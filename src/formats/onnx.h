#pragma once

#include <filesystem>
#include <span>

#include "graph/graph.h"

namespace impasto {

/// Reads an ONNX file, and the external weights beside it. Failures name the file.
Graph read_onnx(const std::filesystem::path& file);

/// Reads ONNX from memory, which need not outlive the call. External weights are looked for in `folder`.
Graph parse_onnx(std::span<const std::byte> bytes, const std::filesystem::path& folder);

}  // namespace impasto
