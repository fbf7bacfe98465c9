#include "media/video/matte.h"

#include <span>

namespace impasto::video {
namespace {

/// Composites 16-bit RGBA over white in place, and returns whether any pixel was not opaque.
bool composite_over_white(std::span<std::uint16_t> samples) {
  constexpr std::uint32_t kMaxSample = 65535;
  bool has_transparency = false;
  for (std::size_t pixel = 0; pixel < samples.size(); pixel += 4) {
    const std::uint32_t alpha = samples[pixel + 3];
    has_transparency |= alpha < kMaxSample;
    for (std::uint16_t& colour : samples.subspan(pixel, 3))
      colour = static_cast<std::uint16_t>(kMaxSample -
                                          ((kMaxSample - colour) * alpha + kMaxSample / 2) / kMaxSample);
  }
  return has_transparency;
}

class MatteSink final : public Sink {
 public:
  MatteSink(std::unique_ptr<Sink> sink, const Context& context)
      : sink_(std::move(sink)),
        context_(context),
        rgba_(sink_->allocate_frame().texture),
        conversion_(identity_model(), context.pool.device(), {}, {.precision = Precision::Fp32}) {
    rgba_.format = {Layout::Rgba, DataType::UInt16};
  }

  Frame allocate_frame() const override { return context_.pool.allocate(rgba_); }

  void write(const Frame& frame) override {
    Texture flat = frame.texture;
    if (composite_over_white({static_cast<std::uint16_t*>(flat.planes[0].data), dense_bytes(flat) / 2}))
      context_.notes.add("composited the frames over white, since the output holds no alpha");
    flat.format.opaque = true;
    const Frame converted = frame.with_pixels_of(sink_->allocate_frame());
    conversion_.run(flat, converted.texture);
    sink_->write(converted);
  }

  void end_segment() override { sink_->end_segment(); }

  std::filesystem::path finish(const SidePackets& last, Completion completion) override {
    return sink_->finish(last, completion);
  }

 private:
  std::unique_ptr<Sink> sink_;
  Context context_;
  Texture rgba_;
  FrameSession conversion_;
};

}  // namespace

std::unique_ptr<Sink> with_white_matte(std::unique_ptr<Sink> sink, const Context& context) {
  return std::make_unique<MatteSink>(std::move(sink), context);
}

}  // namespace impasto::video
