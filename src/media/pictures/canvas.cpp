#include "media/pictures/canvas.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "media/pictures/codec.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace {

/// Calls `action` with each pixel of the subframe and the pixel of the canvas under it.
template <class Action>
void for_each_covered(Tensor& canvas, const Subframe& subframe, const Action& action) {
  with_sample_type(canvas, [&]<class Sample>(Sample) {
    const Shape& shape = subframe.pixels.shape();
    const std::int64_t channels = canvas.shape()[2];
    for (std::int64_t y = 0; y < shape[0]; ++y) {
      for (std::int64_t x = 0; x < shape[1]; ++x) {
        const std::int64_t offset = (subframe.top + y) * canvas.shape()[1] + subframe.left + x;
        action(subframe.pixels.values<Sample>().subspan((y * shape[1] + x) * shape[2], shape[2]),
               canvas.values<Sample>().subspan(offset * channels, channels));
      }
    }
  });
}

/// Applies the Porter-Duff "over" operator to one pixel with straight (not premultiplied) alpha.
template <class Sample>
void composite_over(std::span<const Sample> source, std::span<Sample> target) {
  constexpr double kMaxSample = std::numeric_limits<Sample>::max();
  const double source_alpha = source.back();
  if (source_alpha == 0) return;
  const double target_weight = target.back() * (1 - source_alpha / kMaxSample);
  for (std::size_t c = 0; c + 1 < target.size(); ++c)
    target[c] =
        std::lround((source[c] * source_alpha + target[c] * target_weight) / (source_alpha + target_weight));
  target.back() = std::lround(source_alpha + target_weight);
}

Tensor clone(const Tensor& pixels) {
  Tensor copy(pixels.type(), pixels.shape());
  std::ranges::copy(pixels.bytes(), copy.bytes().begin());
  return copy;
}

bool is_opaque(const Tensor& pixels) {
  bool opaque = true;
  with_sample_type(pixels, [&]<class Sample>(Sample) {
    const std::int64_t channels = pixels.shape()[2];
    for (std::int64_t i = channels - 1; opaque && i < pixels.count(); i += channels)
      opaque = pixels.values<Sample>()[i] == std::numeric_limits<Sample>::max();
  });
  return opaque;
}

}  // namespace

Canvas::Canvas(std::int64_t height, std::int64_t width, std::int64_t frame_count)
    : height_(height), width_(width) {
  constexpr std::int64_t kMaxFrames = 100'000;
  if (frame_count > kMaxFrames) fail("its {} frames are past the limit of {}", frame_count, kMaxFrames);
  check_pixel_count(height, width, std::max<std::int64_t>(frame_count, 1));
}

void Canvas::draw(const Subframe& subframe) {
  const Tensor& pixels = subframe.pixels;
  if (subframe.top + pixels.shape()[0] > height_ || subframe.left + pixels.shape()[1] > width_)
    fail("a frame lies outside the picture");
  if (frames_.empty()) background_ = Tensor(pixels.type(), {height_, width_, colour_channels(pixels) + 1});

  Tensor frame = clone(background_);
  const bool blends = subframe.blends && has_alpha_channel(pixels);
  for_each_covered(frame, subframe,
                   [&]<class Sample>(std::span<const Sample> source, std::span<Sample> target) {
                     if (blends) return composite_over(source, target);
                     target.back() = std::numeric_limits<Sample>::max();
                     std::ranges::copy(source, target.begin());
                   });
  if (subframe.disposal == Subframe::Disposal::None) background_ = frame;
  if (subframe.disposal == Subframe::Disposal::Background) {
    background_ = clone(frame);
    for_each_covered(background_, subframe,
                     [](auto /*source*/, auto target) { std::ranges::fill(target, 0); });
  }
  frames_.push_back(frame);
  delays_.push_back(subframe.delay);
}

void Canvas::finish(Picture& picture, bool keeps_alpha) && {
  if (frames_.empty()) throw Error(picture.is_cut_off ? kTruncatedMessage : "it has no frames");
  if (!keeps_alpha && std::ranges::all_of(frames_, is_opaque))
    std::ranges::transform(frames_, frames_.begin(), flatten_over_white);
  picture.pixels = frames_.front();
  picture.animation.later_frames.assign(frames_.begin() + 1, frames_.end());
  picture.animation.delays = std::move(delays_);
}

}  // namespace impasto
