#include "media/video/input_stream.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "platform/console.h"
#include "platform/files.h"
#include "platform/pipes.h"

namespace impasto::video {

InputStream::InputStream(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : utf8(path)), file_(nullptr, std::fclose) {
  if (path != "-" && !is_pipe(path)) InputFile{path};  // This names the cause for a folder or a device.
  file_ = path == "-" ? open_standard_input() : open_file(path, OpenMode::Read);
  if (!file_) fail("cannot read {}: {}", name_, last_system_error());
  if (is_terminal(handle())) fail("cannot read {}: it is a terminal; pipe a video in", name_);
  enlarge_pipe(handle());
}

std::string_view InputStream::peek(std::size_t count) {
  if (const std::size_t known = peeked_.size(); count > known) {
    peeked_.resize(count);
    peeked_.resize(known +
                   read_unbuffered(handle(), std::as_writable_bytes(std::span(peeked_)).subspan(known), {}));
  }
  return std::string_view(peeked_).substr(0, count);
}

std::size_t InputStream::read(std::span<std::byte> to, const std::stop_token& stop) {
  const std::size_t known = std::min(to.size(), peeked_.size());
  std::ranges::copy(std::as_bytes(std::span(peeked_)).first(known), to.begin());
  peeked_.erase(0, known);
  return known + read_unbuffered(handle(), to.subspan(known), stop);
}

std::optional<std::int64_t> InputStream::bytes_left() const {
  const std::optional<std::int64_t> unread = unread_bytes(handle());
  return unread ? std::optional(*unread + std::ssize(peeked_)) : std::nullopt;
}

}  // namespace impasto::video
