#include "media/video/ffmpeg/truncation.h"

#include <algorithm>

#include "platform/files.h"

namespace impasto::video::ffmpeg {
namespace {

/// Reads `count` bytes at `offset`, or fewer at the end of the file.
std::string bytes_at(InputFile& file, std::uint64_t offset, std::uint64_t count) {
  std::string bytes(std::min(count, file.size() - offset), '\0');
  file.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// Returns whether the sample index of an MP4 or MOV stream, which lists every sample, points past the end of
/// the file.
bool has_samples_past(AVStream* stream, std::int64_t file_size) {
  const int count = avformat_index_get_entries_count(stream);
  const AVIndexEntry* last = count > 0 ? avformat_index_get_entry(stream, count - 1) : nullptr;
  return last != nullptr && last->pos + last->size > file_size;
}

/// Compares an ASF file's size with the one in its File Properties Object, which is invalid for a live
/// broadcast.
bool is_truncated_asf(InputFile file) {
  constexpr std::string_view kGuidStart = "\xA1\xDC\xAB\x8C\x47\xA9\xCF\x11";
  constexpr std::size_t kSizeField = 40;
  constexpr std::size_t kFlagsField = 88;
  const std::string header = bytes_at(file, 0, 1 << 20);
  const std::size_t object = header.find(kGuidStart);
  if (object == std::string::npos || object + kFlagsField >= header.size()) return false;
  std::uint64_t stated = 0;
  for (int i = 7; i >= 0; --i)
    stated = stated << 8 | static_cast<std::uint8_t>(header[object + kSizeField + i]);
  const bool is_broadcast = (header[object + kFlagsField] & 1) != 0;
  return !is_broadcast && stated > file.size();
}

/// Checks whether the last Ogg page is incomplete. A page header ends with a segment count, which the table
/// of segment sizes follows.
bool is_truncated_ogg(InputFile file) {
  constexpr std::uint64_t kLargestPage = 65307;
  constexpr std::size_t kHeaderBytes = 27;
  const std::string tail = bytes_at(file, file.size() - std::min(file.size(), kLargestPage), kLargestPage);
  const std::size_t start = tail.rfind("OggS");
  if (start == std::string::npos) return false;
  const std::string_view page = std::string_view(tail).substr(start);
  if (page.size() < kHeaderBytes) return true;
  const std::size_t segments = static_cast<std::uint8_t>(page[kHeaderBytes - 1]);
  std::size_t size = kHeaderBytes + segments;
  for (const char segment : page.substr(kHeaderBytes, segments)) size += static_cast<std::uint8_t>(segment);
  return size > page.size();
}

}  // namespace

bool has_stored_duration(const AVFormatContext& container) {
  return container.duration > 0 && container.duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
         (container.iformat->flags & AVFMT_TS_DISCONT) == 0;
}

bool is_truncated(const std::filesystem::path& path, AVFormatContext& container, const AVStream& video,
                  ReadExtent extent) {
  // The Matroska demuxer reports truncation only in its log.
  if (has_logged("File ended prematurely")) return true;
  const std::int64_t size = container.pb != nullptr ? avio_size(container.pb) : -1;
  if (size < 0) return false;
  const std::string_view demuxer = container.iformat->name;
  const bool has_path = (container.flags & AVFMT_FLAG_CUSTOM_IO) == 0;
  if (has_path && demuxer == "asf") return is_truncated_asf(InputFile(path));
  if (has_path && demuxer == "ogg") return is_truncated_ogg(InputFile(path));
  if (demuxer.starts_with("mov,")) {
    return std::ranges::any_of(std::span(container.streams, container.nb_streams),
                               [&](AVStream* stream) { return has_samples_past(stream, size); });
  }
  // MPEG-TS packets have a fixed size, but other bytes may precede the first one.
  if (std::int64_t packet_size = 0;
      av_opt_get_int(&container, "ts_packetsize", AV_OPT_SEARCH_CHILDREN, &packet_size) >= 0)
    return packet_size > 0 && size % packet_size != 0 && (size - extent.byte_position) % packet_size != 0;

  // FFmpeg scales a truncated AVI file's duration to its size, but keeps the header's frame count.
  const double length = demuxer == "avi" ? static_cast<double>(video.nb_frames) * av_q2d(video.time_base)
                        : has_stored_duration(container)
                            ? static_cast<double>(container.duration) / AV_TIME_BASE
                            : 0;
  const double tolerance = 0.5 + (video.avg_frame_rate.num > 0 ? 1 / av_q2d(video.avg_frame_rate) : 0);
  return extent.seconds > 0 && extent.seconds < length - tolerance;
}

}  // namespace impasto::video::ffmpeg
