// The fuzz targets: every parser that Impasto implements itself. For any input, a parser must either return
// or throw an `Error`.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace impasto::fuzz {

struct Parser {
  std::string_view name;
  /// Parses `bytes`, and then exercises the result.
  void (*read)(std::string_view bytes);
  /// Returns valid files, which seed the corpus.
  std::vector<std::string> (*seeds)();

  bool accepts(std::string_view bytes) const;
};

std::span<const Parser> parsers();

}  // namespace impasto::fuzz
