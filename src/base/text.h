#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace impasto {

/// Converts the ASCII letters of `text` to lower case.
std::string lower_case(std::string_view text);
/// Returns `text` without leading and trailing white space.
std::string_view trimmed(std::string_view text);
/// Parses a list of finite numbers. Returns nothing if `text` holds anything else. The separator " " matches
/// any white space.
std::optional<std::vector<double>> split_numbers(std::string_view text, std::string_view separator);

// All text in the engine is UTF-8. The narrow conversions of `std::filesystem::path` would use the host
// program's code page on Windows.
std::string utf8(const std::filesystem::path& path);
std::filesystem::path utf8_path(std::string_view text);

}  // namespace impasto
