#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

namespace impasto {

using Metadata = std::map<std::string, std::string>;

/// A model that loads, with this metadata in place of its own and the weights from its side files inside it.
/// Every other byte stays, so nothing is lost that Impasto does not read.
std::string rewrite_onnx(const std::filesystem::path& file, const Metadata& metadata);
std::string rewrite_onnx(std::span<const std::byte> onnx, const Metadata& metadata);

}  // namespace impasto
