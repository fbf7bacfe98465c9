#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace impasto {

/// A file that is open for reading. Failures name it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  std::uint64_t size() const { return size_; }
  /// Fills all of `to`, or fails.
  void read(std::uint64_t offset, std::span<std::byte> to);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::uint64_t size_ = 0;
};

/// A file that appears whole or not at all. It is written beside its final place, under a name with the same
/// ending. Unless `commit` is reached that file is removed, and an older one at `path` stays as it was.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// For libraries that open the file themselves.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  /// For libraries that write to a stream.
  std::FILE* stream() const { return file_.get(); }

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace impasto
