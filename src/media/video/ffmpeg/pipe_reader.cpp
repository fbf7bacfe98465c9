#include "media/video/ffmpeg/pipe_reader.h"

#include <cerrno>

#include "media/pictures/bytes.h"

namespace impasto::video::ffmpeg {
namespace {

/// Walks the first boxes of an MP4 or MOV file, to see whether the samples come before the index.
bool has_index_last(InputStream& input) {
  constexpr std::size_t kMaxOffset = 16 << 20;
  constexpr std::size_t kHeaderBytes = 8;
  for (std::size_t offset = 0; offset < kMaxOffset;) {
    ByteCursor box{input.peek(offset + kHeaderBytes)};
    box.take(offset);
    const std::uint32_t size = box.take_big_endian(4);
    if (box.rest == "mdat") return true;
    if (size < kHeaderBytes ||
        !is_any_of<std::string_view>(box.rest, {"ftyp", "free", "skip", "uuid", "wide"}))
      return false;
    offset += size;
  }
  return true;
}

}  // namespace

PipeReader::PipeReader(InputStream input) : input_(std::move(input)) {
  // A read waits for a full buffer, so a small one keeps the delay of a live stream short.
  constexpr int kBufferBytes = 1 << 14;
  if (const std::optional<std::int64_t> size = input_.bytes_left()) {
    seekable_ = input_.handle();
    size_ = *size;
  } else if (has_index_last(input_)) {
    spool();
  }
  const auto read = [](void* self, std::uint8_t* bytes, int count) {
    return static_cast<PipeReader*>(self)->read(std::as_writable_bytes(std::span(bytes, count)));
  };
  const auto seek = [](void* self, std::int64_t offset, int origin) {
    return static_cast<PipeReader*>(self)->seek_to(offset, origin);
  };
  auto* buffer = static_cast<unsigned char*>(allocated(av_mallocz(kBufferBytes)));
  io_ = owned(avio_alloc_context(buffer, kBufferBytes, 0, this, read, nullptr,
                                 seekable_ != nullptr ? +seek : nullptr));
}

void PipeReader::spool() {
  std::error_code unusable;
  copy_.emplace(std::filesystem::temp_directory_path(unusable) / "impasto-piped-input");
  std::vector<std::byte> block(1 << 20);
  while (const std::size_t count = input_.read(block, {})) {
    copy_->write(std::span(block).first(count));
    size_ += static_cast<std::int64_t>(count);
  }
  seekable_ = copy_->stream();
  if (std::fflush(seekable_) != 0) fail("its temporary copy failed: {}", last_system_error());
}

int PipeReader::read(std::span<std::byte> to) noexcept try {
  const std::int64_t count = seekable_ != nullptr ? read_at(seekable_, position_, to)
                                                  : static_cast<std::int64_t>(input_.read(to, stop_));
  if (count < 0) return AVERROR(EIO);
  position_ += count;
  return count > 0 ? static_cast<int>(count) : stop_.stop_requested() ? AVERROR_EXIT : AVERROR_EOF;
} catch (const std::exception&) {
  return AVERROR(EIO);
}

std::int64_t PipeReader::seek_to(std::int64_t offset, int origin) {
  if (origin == AVSEEK_SIZE) return size_;
  offset += origin == SEEK_END ? size_ : origin == SEEK_CUR ? position_ : 0;
  return offset < 0 ? AVERROR(EINVAL) : position_ = offset;
}

}  // namespace impasto::video::ffmpeg
