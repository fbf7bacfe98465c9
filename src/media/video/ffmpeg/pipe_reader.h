#pragma once

#include "media/video/ffmpeg/api.h"
#include "media/video/input_stream.h"
#include "platform/files.h"

namespace impasto::video::ffmpeg {

/// Feeds a demuxer from a pipe or from standard input. An MP4 or MOV file whose index follows its samples
/// cannot be read in one pass, so that is first copied to a temporary file.
class PipeReader {
 public:
  explicit PipeReader(InputStream input);
  PipeReader(const PipeReader&) = delete;
  PipeReader& operator=(const PipeReader&) = delete;

  AVIOContext& io() const { return *io_; }
  /// Makes later reads fail once a stop is requested, where they would wait for the pipe.
  void stop_with(const std::stop_token& stop) { stop_ = stop; }

 private:
  void spool();
  int read(std::span<std::byte> to) noexcept;
  std::int64_t seek_to(std::int64_t offset, int origin);

  InputStream input_;
  std::stop_token stop_;
  std::optional<AtomicFile> copy_;
  std::FILE* seekable_ = nullptr;  ///< The copy, or the file from which standard input is redirected.
  std::int64_t size_ = 0;
  std::int64_t position_ = 0;
  std::unique_ptr<AVIOContext, Deleter> io_;
};

}  // namespace impasto::video::ffmpeg
