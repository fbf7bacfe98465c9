#include "media/video/picture_sink.h"

#include <deque>
#include <future>

#include "base/elements.h"
#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/pictures/colour_tags.h"
#include "media/video/journal.h"
#include "media/video/sequence.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;

/// Returns a tensor of one pixel, with the type and the channels in which a file can take the result.
Tensor sample_pixel(const fs::path& output, const PixelFormat& result) {
  const bool is_deep = is_float(result.type) || bits_of(result) > 8;
  DataType type = is_float(result.type) ? result.type : is_deep ? DataType::UInt16 : DataType::UInt8;
  if (!is_float(type) && lower_case(utf8(output.extension())) == ".exr")
    type = is_deep ? DataType::Float32 : DataType::Float16;
  return {type, {1, 1, colours_of(result) + (has_alpha(result) ? 1 : 0)}};
}

/// Returns what a picture must state of a video's pixels. Ordinary video passes for sRGB, as in every player.
Picture metadata_of(const StreamInfo& stream) {
  Picture picture;
  if (const Rational aspect = stream.sample_aspect_ratio;
      aspect.numerator > 0 && aspect.numerator != aspect.denominator)
    picture.resolution = {1.0 * aspect.denominator, 1.0 * aspect.numerator, /*has_unit=*/false};
  if (const Colorimetry& colours = stream.colorimetry; colours.is_beyond_sdr()) {
    if (const auto chunk =
            cicp_chunk(colours.primaries, colours.is_hdr() ? colours.transfer : Colorimetry::kUnspecified))
      picture.png_chunks["cICP"] = *chunk;
  }
  return picture;
}

/// Encodes several pictures at once, since each encoder uses one thread.
class PictureSink final : public Sink {
 public:
  PictureSink(const fs::path& output, const Texture& frame, const StreamInfo& stream, const Context& context)
      : output_(output), frame_(frame), metadata_(metadata_of(stream)), context_(context) {
    if (is_sequence(output)) pattern_ = SequencePattern::parse(output);
    if (std::error_code reported_below; pattern_) fs::create_directories(pattern_->folder, reported_below);
    check_picture_output(pattern_ ? pattern_->file(0) : output, context.options.quality);
    if (context.journal != nullptr) last_number_ = context.journal->checkpoint().frames;
  }

  Frame allocate_frame() const override { return context_.pool.allocate(frame_); }

  void write(const Frame& frame) override {
    constexpr int kMaxAtOnce = 16;
    const std::size_t at_once = std::min(thread_count(context_.options), kMaxAtOnce);
    last_number_ = frame.number.value_or(last_number_ + 1);
    Picture picture = frame.metadata ? *frame.metadata : metadata_;
    picture.pixels = {frame_.format.type,
                      frame_.format.planes(frame_.size)[0],
                      {frame.memory, frame.texture.planes[0].data}};
    writes_.push_back(std::async(at_once > 1 ? std::launch::async : std::launch::deferred,
                                 [this, file = pattern_ ? pattern_->file(last_number_) : output_,
                                  picture = std::move(picture)] { write_file(file, picture); }));
    finish_writes(at_once - 1);
  }

  void end_segment() override {
    finish_writes(0);
    if (context_.journal != nullptr) flush_to_disk(pattern_->folder / ".");
  }

  fs::path finish(const SidePackets& /*last*/, Completion /*completion*/) override {
    finish_writes(0);
    const std::map<std::int64_t, fs::path> files = sequence_files(output_);
    if (const auto stale = files.upper_bound(last_number_); pattern_ && stale != files.end() && has_written_)
      context_.notes.add(fmt::format("{} and the files after it are not from this run", utf8(stale->second)));
    return output_;
  }

 private:
  void write_file(const fs::path& file, const Picture& picture) const {
    for (const std::string& note : write_picture(file, picture, context_.options.quality))
      context_.notes.add(note);
    if (context_.journal != nullptr && !flush_to_disk(file))
      fail("cannot write {}: {}", utf8(file), last_system_error());
  }

  void finish_writes(std::size_t left_running) {
    for (; writes_.size() > left_running; writes_.pop_front()) {
      writes_.front().get();
      has_written_ = true;
    }
  }

  fs::path output_;
  std::optional<SequencePattern> pattern_;
  Texture frame_;
  Picture metadata_;
  Context context_;
  std::int64_t last_number_ = 0;
  bool has_written_ = false;
  std::deque<std::future<void>> writes_;
};

}  // namespace

std::unique_ptr<Sink> open_picture_sink(const fs::path& output, const Texture& result,
                                        const StreamInfo& stream, const Context& context) {
  const VideoOptions& options = context.options;
  if (!options.codec.empty() || !options.codec_options.empty() || !options.pixel_format.empty())
    fail("a picture's format follows from its name, so it takes no codec or pixel format");
  Texture frame = result;
  StreamInfo upright = stream;
  bake_rotation(frame, upright);
  frame.format = picture_texture(sample_pixel(output, result.format)).format;
  if (is_sequence(output)) {
    for (const std::string& other : stream.side_streams)
      context.notes.add(fmt::format("dropped {}, which pictures cannot hold", other));
    if (metadata_of(upright).resolution)
      context.notes.add("the pixels are not square, which few viewers of pictures heed", "size");
  }
  return std::make_unique<PictureSink>(output, frame, upright, context);
}

}  // namespace impasto::video
