// Reads model files of any format in the table of model_file.cpp. The format is detected from the content.
#pragma once

#include "formats/onnx_rewrite.h"
#include "graph/graph.h"

namespace impasto {

/// Reads a model file. Errors name the file.
Graph read_model(const std::filesystem::path& file);
/// Parses a model in memory. External data files are looked up in `folder`.
Graph parse_model(std::span<const std::byte> bytes, const std::filesystem::path& folder);

/// These convert a valid model to one self-contained ONNX file with this metadata.
std::string as_onnx(const std::filesystem::path& file, const Metadata& metadata);
std::string as_onnx(std::span<const std::byte> bytes, const Metadata& metadata);

}  // namespace impasto
