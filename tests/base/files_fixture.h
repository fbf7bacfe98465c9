#pragma once

#include <gtest/gtest.h>

#include <fstream>

#include "platform/files.h"
#include "scratch_folder.h"

namespace impasto {

/// A fixture with a temporary folder that holds one file.
class Files : public testing::Test {
 protected:
  Files() { std::ofstream(file) << "old"; }

  static void put(AtomicFile& to, std::string_view text) { to.write(std::as_bytes(std::span(text))); }

  static std::string content(const std::filesystem::path& of) {
    std::string word;
    std::ifstream(of) >> word;
    return word;
  }
  std::ptrdiff_t file_count() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  const ScratchFolder scratch;
  const std::filesystem::path& folder = scratch.path();
  const std::filesystem::path file = folder / "file";
};

}  // namespace impasto
