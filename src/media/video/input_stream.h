#pragma once

#include <stop_token>
#include <string>

#include "platform/file_system.h"

namespace impasto::video {

/// Reads a file or a pipe from its start, and can look ahead, which tells the format of a pipe. The path "-"
/// is standard input.
class InputStream {
 public:
  explicit InputStream(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  std::FILE* handle() const { return file_.get(); }

  /// Returns the next `count` bytes, or as many as there are, and leaves them to be read.
  std::string_view peek(std::size_t count);
  /// Fills `to`, and returns its size. It is smaller only at the end, or after a stop request.
  std::size_t read(std::span<std::byte> to, const std::stop_token& stop);
  /// Returns nothing for a pipe.
  std::optional<std::int64_t> bytes_left() const;

 private:
  std::string name_;
  FileHandle file_;
  std::string peeked_;
};

}  // namespace impasto::video
