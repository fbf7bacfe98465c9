#include "impasto/error.h"
#include "media/video/formats.h"

namespace impasto {

struct VideoReader::State {
  explicit State(const std::filesystem::path& input)
      : source(video::open_source(input, {options, pool, notes})) {}

  VideoOptions options;
  Device device{"cpu", 1};
  video::FramePool pool{device};
  video::Notes notes;
  std::unique_ptr<video::Source> source;
  FrameSession conversion{video::identity_model(), device};
  std::optional<video::Frame> frame;
  std::optional<std::int64_t> first_pts;
};

VideoReader::VideoReader(const std::filesystem::path& input) : state_(std::make_unique<State>(input)) {}
VideoReader::VideoReader(VideoReader&& other) noexcept = default;
VideoReader& VideoReader::operator=(VideoReader&& other) noexcept = default;
VideoReader::~VideoReader() = default;

std::optional<double> VideoReader::next(const std::stop_token& stop) {
  const std::optional<video::Frame>& frame = state_->frame = state_->source->read(stop);
  if (!frame) return std::nullopt;
  if (!state_->first_pts) state_->first_pts = frame->pts;
  return static_cast<double>(frame->pts - *state_->first_pts) * state_->source->info().time_base.value();
}

Tensor VideoReader::pixels() {
  if (!state_->frame) throw Error("there is no frame; call next first");
  const Size size = state_->frame->texture.upright_size();
  Tensor rgb(DataType::UInt8, {size.height, size.width, 3});
  state_->conversion.run(state_->frame->texture, Texture::of(rgb));
  return rgb;
}

}  // namespace impasto
