#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

namespace impasto {

using Metadata = std::map<std::string, std::string>;

/// These re-encode a valid model, with its metadata replaced and its external data inlined. Every other byte
/// is preserved, so fields that Impasto does not read survive.
std::string rewrite_onnx(const std::filesystem::path& file, const Metadata& metadata);
std::string rewrite_onnx(std::span<const std::byte> onnx, const Metadata& metadata);

}  // namespace impasto
