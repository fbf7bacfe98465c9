// Every parser of our own. Whatever it is given, it may only return or throw an `Error`.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace impasto::fuzz {

struct Parser {
  std::string_view name;
  /// Also uses what it has read.
  void (*read)(std::string_view bytes);
  /// Valid files.
  std::vector<std::string> (*samples)();

  bool accepts(std::string_view bytes) const;
};

std::span<const Parser> parsers();

}  // namespace impasto::fuzz
