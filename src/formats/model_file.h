// Reads model files of any format in the table of model_file.cpp. The format is told from the content.
#pragma once

#include "formats/onnx_rewrite.h"
#include "graph/graph.h"

namespace impasto {

/// Failures name the file.
Graph read_model(const std::filesystem::path& file);
/// External weights are looked for in `folder`.
Graph parse_model(std::span<const std::byte> bytes, const std::filesystem::path& folder);

/// A model that loads, as one ONNX file with this metadata.
std::string as_onnx(const std::filesystem::path& file, const Metadata& metadata);
std::string as_onnx(std::span<const std::byte> bytes, const Metadata& metadata);

}  // namespace impasto
