#pragma once

#include <functional>
#include <optional>

#include "train/data/pictures.h"

namespace impasto::train {

/// The pictures of a job, decoded and cached in host memory. Those that do not fit the cache are decoded
/// again on each access.
class ImageDataset {
 public:
  using Read = std::function<Tensor(const std::filesystem::path&)>;

  /// Decodes all files on `threads` threads. A file that fails is skipped, with a line in `notes`.
  ImageDataset(const Paths& files, Read read, int threads, std::vector<std::string>& notes);
  /// Holds pictures that have no files of their own.
  explicit ImageDataset(const std::vector<Tensor>& pictures);

  std::int64_t size() const { return std::ssize(entries_); }
  const std::filesystem::path& file(std::int64_t index) const { return entries_[index].file; }
  /// Returns a decoded picture. It is thread-safe.
  Tensor operator[](std::int64_t index) const {
    return entries_[index].pixels ? *entries_[index].pixels : read_(file(index));
  }

 private:
  struct Entry {
    std::filesystem::path file;
    std::optional<Tensor> pixels;
    std::string failure;
  };

  Read read_;
  std::vector<Entry> entries_;
};

}  // namespace impasto::train
