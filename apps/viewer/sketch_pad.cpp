#include "sketch_pad.h"

#include <algorithm>
#include <cmath>

namespace impasto::viewer {
namespace {

constexpr std::uint8_t kPaper = 255;

using PadPoint = SketchPad::Point;

PadPoint between(PadPoint a, PadPoint b, float t) { return {std::lerp(a.x, b.x, t), std::lerp(a.y, b.y, t)}; }

float distance_to_segment(PadPoint point, PadPoint a, PadPoint b) {
  const float dx = b.x - a.x;
  const float dy = b.y - a.y;
  const float along = ((point.x - a.x) * dx + (point.y - a.y) * dy) / std::max(dx * dx + dy * dy, 1e-6F);
  const PadPoint nearest = between(a, b, std::clamp(along, 0.0F, 1.0F));
  return std::hypot(point.x - nearest.x, point.y - nearest.y);
}

}  // namespace

SketchPad::SketchPad(Size size) : size_(size), canvas_(DataType::UInt8, {size.height, size.width, 3}) {
  std::ranges::fill(canvas_.values<std::uint8_t>(), kPaper);
}

void SketchPad::remember() {
  constexpr std::size_t kMaxUndos = 100;
  if (history_.size() == kMaxUndos) history_.pop_front();
  history_.push_back(pixels());
}

void SketchPad::clear() {
  remember();
  std::ranges::fill(canvas_.values<std::uint8_t>(), kPaper);
}

void SketchPad::undo() {
  if (history_.empty()) return;
  canvas_ = history_.back();
  history_.pop_back();
}

void SketchPad::begin_stroke(Point point, bool erases) {
  remember();
  erases_ = erases;
  pen_ = control_ = point;
  line_to(point);
}

void SketchPad::extend_stroke(Point point) {
  constexpr int kSegments = 8;
  const Point start = pen_;
  const Point end = between(control_, point, 0.5F);
  for (int i = 1; i <= kSegments; ++i) {
    const float t = static_cast<float>(i) / kSegments;
    line_to(between(between(start, control_, t), between(control_, end, t), t));
  }
  control_ = point;
}

void SketchPad::end_stroke() { line_to(control_); }

void SketchPad::line_to(Point end) {
  constexpr float kMinEraser = 0.05F;  // This is a fraction of the canvas's width.
  // The edge lies a little outside the brush, so that a thin line stays dark between two rows of pixels.
  constexpr float kEdge = 0.75F;
  const float reach = std::max(brush, erases_ ? kMinEraser * static_cast<float>(size_.width) : 0) / 2 + kEdge;
  const auto covered = [&](float a, float b, std::int64_t extent) {
    const auto inside = [&](float place) {
      return std::clamp(std::llround(place), 0LL, static_cast<long long>(extent));
    };
    return std::pair(inside(std::min(a, b) - reach), inside(std::max(a, b) + reach));
  };
  const auto [left, right] = covered(pen_.x, end.x, size_.width);
  const auto [top, bottom] = covered(pen_.y, end.y, size_.height);
  for (std::int64_t y = top; y < bottom; ++y) {
    for (std::int64_t x = left; x < right; ++x) {
      const Point centre{static_cast<float>(x) + 0.5F, static_cast<float>(y) + 0.5F};
      const auto coverage = static_cast<std::uint8_t>(
          kPaper * std::clamp(reach - distance_to_segment(centre, pen_, end), 0.0F, 1.0F));
      for (std::uint8_t& level : canvas_.values<std::uint8_t>().subspan(3 * (y * size_.width + x), 3))
        level = erases_ ? std::max(level, coverage) : std::min<std::uint8_t>(level, kPaper - coverage);
    }
  }
  pen_ = end;
}

}  // namespace impasto::viewer
