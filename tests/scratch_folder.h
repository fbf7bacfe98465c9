#pragma once

#include <filesystem>
#include <random>
#include <string>

namespace impasto {

/// A new folder that is removed with all that it holds. Its name has a space, an accent and CJK, so that
/// every test of files covers those.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directories(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ = (std::filesystem::temp_directory_path() / u8"impasto é 画像 ") +=
      std::to_string(std::random_device{}());
};

}  // namespace impasto
