#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "platform/file_system.h"

namespace impasto {

/// A file that is open for reading. Failures name it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  std::uint64_t size() const { return size_; }
  /// Fills all of `to`, or fails.
  void read(std::uint64_t offset, std::span<std::byte> to);

 private:
  void read_piece(std::uint64_t offset, std::span<std::byte> to) const;

  std::filesystem::path path_;
  FileHandle file_{nullptr, std::fclose};
  std::uint64_t size_ = 0;
};

/// A file that appears whole or not at all. Until `commit`, an older one at `path` stays as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// For libraries that write to a stream.
  std::FILE* stream() const { return file_.get(); }

  void write(std::span<const std::byte> bytes);
  void commit();
  /// Commits content that lacks its end, and gives the file's name. An older "a.mp4" stays, and this becomes
  /// "a.partial.mp4", or else "a.partial-2.mp4" and so on.
  std::filesystem::path commit_as_partial();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;  ///< The name from which it is renamed to `path_`.
  bool has_name_ = false;        ///< Whether there is a file at `draft_`.
  FileHandle file_{nullptr, std::fclose};
};

}  // namespace impasto
