#pragma once

#include <map>
#include <string_view>

namespace impasto::weights {

/// Returns the bytes of the files that a zip archive stores without compression, as PyTorch does, by name.
std::map<std::string_view, std::string_view> stored_files(std::string_view archive);

}  // namespace impasto::weights
