// Reads numbers from the small text files in /proc and /sys.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace impasto {

/// Returns the number at the start of `file`, or nothing if the file is missing or holds "max" or -1, which
/// mean no limit.
inline std::optional<std::int64_t> read_kernel_number(const std::filesystem::path& file) {
  if (std::int64_t number = 0; std::ifstream(file) >> number && number >= 0) return number;
  return std::nullopt;
}

/// Returns the number after `key` in a file of "key value" lines.
inline std::optional<std::int64_t> read_kernel_field(const std::filesystem::path& file,
                                                     std::string_view key) {
  std::ifstream lines(file);
  for (std::string word; lines >> word; lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::int64_t number = 0; word == key && lines >> number) return number;
  }
  return std::nullopt;
}

}  // namespace impasto
