#include "media/video/formats.h"

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "impasto/media.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/matte.h"
#include "media/video/picture_source.h"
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

[[noreturn]] [[maybe_unused]] void refuse_without_ffmpeg(const fs::path& file) {
  fail(
      "{} is not Y4M, and this build has no FFmpeg; use Y4M pipes, or install FFmpeg's libraries and build "
      "again",
      utf8(file));
}

std::unique_ptr<Source> open_video(const fs::path& input, const Context& context) {
  if (!camera_at(input) && is_y4m_input(input)) return open_y4m_source(input, context);
  if constexpr (kHasFfmpeg) return ffmpeg::open_source(input, context);
  refuse_without_ffmpeg(input);
}

std::unique_ptr<Sink> open_file_sink(const fs::path& output, const Source& source, const Texture& result,
                                     const StreamInfo& stream, const Context& context) {
  if (is_y4m_output(output)) return open_y4m_sink(output, result, stream, source, context);
  if constexpr (kHasFfmpeg) return ffmpeg::open_sink(output, result, stream, source, context);
  refuse_without_ffmpeg(output);
}

}  // namespace

std::unique_ptr<Source> open_source(const fs::path& input, const Context& context) {
  if (has_picture_ending(input)) return open_picture_source(input, context);
  std::unique_ptr<Source> source = open_video(input, context);
  if (context.options.deinterlace == Deinterlacing::Off) return source;
  if constexpr (kHasFfmpeg) return ffmpeg::deinterlaced(std::move(source), context);
  if (context.options.deinterlace == Deinterlacing::On)
    fail("deinterlacing needs FFmpeg, and this build has none");
  return source;
}

std::unique_ptr<Sink> open_sink(const fs::path& output, const Source& source, const Frame& first,
                                const Texture& result, const Context& context) {
  StreamInfo stream = source.info();
  if (stream.field_order != FieldOrder::Progressive) {
    context.notes.add("the video is interlaced, and the model sees both fields as one picture");
    // Vertical resampling mixes both fields in each row, so no player could separate them again.
    if (result.size.height != first.texture.size.height) stream.field_order = FieldOrder::Progressive;
  }
  std::unique_ptr<Sink> sink = open_file_sink(output, source.underlying(), result, stream, context);
  if (has_alpha(result.format) && !has_alpha(sink->allocate_frame().texture.format))
    return with_white_matte(std::move(sink), context);
  return sink;
}

}  // namespace impasto::video
