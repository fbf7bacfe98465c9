// Numbers in the small text files of /proc and /sys.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace impasto {

/// The number that the file starts with. Nothing if the file is missing, or says "max" or -1 for no limit.
inline std::optional<std::int64_t> read_kernel_number(const std::filesystem::path& file) {
  if (std::int64_t number = 0; std::ifstream(file) >> number && number >= 0) return number;
  return std::nullopt;
}

/// The number after `key`, in a file with one key on each line.
inline std::optional<std::int64_t> read_kernel_field(const std::filesystem::path& file,
                                                     std::string_view key) {
  std::ifstream lines(file);
  for (std::string word; lines >> word; lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (std::int64_t number = 0; word == key && lines >> number) return number;
  }
  return std::nullopt;
}

}  // namespace impasto
