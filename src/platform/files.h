#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "platform/file_system.h"

namespace impasto {

/// A file that is open for reading. Error messages include its path.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  std::uint64_t size() const { return size_; }
  /// Reads exactly `to.size()` bytes at `offset`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> to);

 private:
  void read_chunk(std::uint64_t offset, std::span<std::byte> to) const;

  std::filesystem::path path_;
  FileHandle file_{nullptr, std::fclose};
  std::uint64_t size_ = 0;
};

/// An output file that is written to a temporary file and atomically renamed by `commit`. Until then, an
/// existing file at `path` is unchanged.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Returns the underlying stream, for libraries that write to a `FILE`.
  std::FILE* stream() const { return file_.get(); }

  void write(std::span<const std::byte> bytes);

  /// What becomes of the content if the existing file cannot be replaced, as on Windows while a player has it
  /// open. `Keep` puts it beside that file, as "a.new.mp4", which the error then names.
  enum class IfBlocked : std::uint8_t { Keep, Discard };
  void commit(IfBlocked if_blocked = IfBlocked::Keep);
  /// Commits incomplete content without replacing an existing file, and returns the path that it used. If
  /// "a.mp4" exists, that is "a.partial.mp4", or else "a.partial-2.mp4" and so on.
  std::filesystem::path commit_as_partial();

 private:
  /// Closes the file under its temporary name.
  void close();
  bool rename_to(const std::filesystem::path& path);
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temp_path_;  ///< The temporary name, which `commit` renames to `path_`.
  bool has_name_ = false;            ///< Whether a file exists at `temp_path_`.
  FileHandle file_{nullptr, std::fclose};
};

}  // namespace impasto
