#include "recorder.h"

#include <fmt/format.h>

#include "impasto/video.h"

namespace impasto::viewer {
namespace {

template <class Sample>
Tensor over_black(const Tensor& picture) {
  Tensor flat = picture.converted(picture.type());
  const std::span samples = flat.values<Sample>();
  const std::size_t alpha = picture.shape()[2] - 1;
  for (std::size_t pixel = 0; pixel < samples.size(); pixel += alpha + 1) {
    for (Sample& sample : samples.subspan(pixel, alpha))
      sample = std::uint32_t{sample} * samples[pixel + alpha] / std::numeric_limits<Sample>::max();
  }
  return flat;
}

/// The video has no alpha, and must not reveal what a cut-out hides.
Tensor as_seen(const Tensor& picture) {
  if (picture.shape()[2] % 2 != 0) return picture;
  return picture.type() == DataType::UInt8 ? over_black<std::uint8_t>(picture)
                                           : over_black<std::uint16_t>(picture);
}

}  // namespace

Recorder::Recorder(const Device& device, const std::filesystem::path& file, const Tensor& first)
    : outcome_(std::async(std::launch::async, &Recorder::encode, this, device, file, first)) {}

void Recorder::show(const Tensor& picture) {
  constexpr std::size_t kMaxWaiting = 16;
  const std::scoped_lock lock(mutex_);
  if (end_) return;
  if (shown_.size() == kMaxWaiting) shown_.pop_back();
  shown_.push_back({seconds_since(start_), picture});
}

void Recorder::stop() {
  const std::scoped_lock lock(mutex_);
  end_ = end_.value_or(seconds_since(start_));
  stopped_.notify_one();
}

bool Recorder::advance_to(double seconds, Tensor& picture) {
  std::unique_lock lock(mutex_);
  stopped_.wait_until(lock, start_ + std::chrono::duration<double>(seconds),
                      [&] { return end_.has_value(); });
  for (; !shown_.empty() && shown_.front().seconds <= seconds; shown_.pop_front())
    picture = shown_.front().picture;
  return !end_ || seconds < *end_;
}

std::string Recorder::encode(const Device& device, const std::filesystem::path& file, Tensor picture) {
  constexpr int kRate = 30;
  const auto [width, height] = Texture::of(picture).size;
  VideoWriter writer(Queue(device), file, {width + width % 2, height + height % 2}, kRate);
  int frames = 0;
  do {
    const Tensor seen = as_seen(picture);
    writer.write(Texture::of(seen));
  } while (advance_to(static_cast<double>(++frames) / kRate, picture));
  // This way of finishing replaces no file that has appeared meanwhile.
  return fmt::format("wrote {}: {} frames", writer.finish_early().file.string(), frames);
}

}  // namespace impasto::viewer
