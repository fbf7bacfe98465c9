#include "media/video/formats.h"

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "impasto/media.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/matte.h"
#include "media/video/picture_sink.h"
#include "media/video/picture_source.h"
#include "media/video/sequence.h"
#include "media/video/y4m.h"
#include "platform/hardware.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;

#ifdef IMPASTO_HAS_FFMPEG
constexpr bool kHasFfmpeg = true;
#else
constexpr bool kHasFfmpeg = false;
#endif

[[noreturn]] [[maybe_unused]] void refuse_without_ffmpeg(const std::string& name) {
  fail(
      "{} is not Y4M, and this build has no FFmpeg; use Y4M pipes, or install FFmpeg's libraries and build "
      "again",
      name);
}

std::unique_ptr<Source> open_video(const fs::path& path, const Context& context) {
  std::string name = utf8(path);
  std::optional<InputStream> pipe;
  if (!camera_at(path)) {
    InputStream input(path);
    if (is_y4m_input(input)) return open_y4m_source(std::move(input), context);
    name = input.name();
    if (path == "-" || is_pipe(path)) pipe.emplace(std::move(input));
  }
  if constexpr (kHasFfmpeg) return ffmpeg::open_source(name, std::move(pipe), context);
  refuse_without_ffmpeg(name);
}

std::unique_ptr<Sink> open_file_sink(const fs::path& output, const Source& source, const Texture& result,
                                     const StreamInfo& stream, const Context& context) {
  if (is_y4m_output(output)) return open_y4m_sink(output, result, stream, source, context);
  if constexpr (kHasFfmpeg) return ffmpeg::open_sink(output, result, stream, source, context);
  refuse_without_ffmpeg(utf8(output));
}

}  // namespace

std::unique_ptr<Source> open_source(const fs::path& input, const Context& context) {
  if (is_sequence(input)) return open_sequence_source(input, context);
  if (has_picture_ending(input)) return open_picture_source(input, context);
  std::unique_ptr<Source> source = open_video(input, context);
  if (context.options.deinterlace == Deinterlacing::Off) return source;
  if constexpr (kHasFfmpeg) return ffmpeg::deinterlaced(std::move(source), context);
  if (context.options.deinterlace == Deinterlacing::On)
    fail("deinterlacing needs FFmpeg, and this build has none");
  return source;
}

std::unique_ptr<Sink> open_sink(const fs::path& output, const Source& source, const StreamInfo& stream,
                                const Texture& result, const Context& context) {
  if (has_picture_ending(output)) return open_picture_sink(output, result, stream, context);
  std::unique_ptr<Sink> sink = open_file_sink(output, source.underlying(), result, stream, context);
  if (has_alpha(result.format) && !has_alpha(sink->allocate_frame().texture.format))
    return with_white_matte(std::move(sink), context);
  return sink;
}

}  // namespace impasto::video

namespace impasto {

bool has_video_ending(const std::filesystem::path& file) {
  constexpr std::string_view kEndings[] = {".3gp", ".avi", ".dv",   ".flv", ".m2ts", ".m4v", ".mkv",
                                           ".mov", ".mp4", ".mpeg", ".mpg", ".mts",  ".mxf", ".ogv",
                                           ".ts",  ".vob", ".webm", ".wmv", ".y4m"};
  return std::ranges::count(kEndings, lower_case(utf8(file.extension()))) > 0;
}

}  // namespace impasto
