#include "media/video/scene_cuts.h"

#include <algorithm>
#include <cstdlib>

namespace impasto::video {
namespace {

constexpr int kBlockSide = 8;
constexpr int kSearchRadius = 5;

/// Returns the mean absolute difference between the block at (x, y) and the one that is displaced from it.
/// Only the part that stays inside the picture counts, since a pan brings new content in at an edge.
double block_difference(const Tensor& earlier, const Tensor& later, int x, int y, int dx, int dy) {
  constexpr int kWidth = kThumbnailSize.width;
  constexpr int kHeight = kThumbnailSize.height;
  const int left = std::max(x, -dx);
  const int top = std::max(y, -dy);
  const int samples = 3 * (std::min(x + kBlockSide, kWidth - dx) - left);
  const int rows = std::min(y + kBlockSide, kHeight - dy) - top;
  int sum = 0;
  for (int row = top; row < top + rows; ++row) {
    const std::uint8_t* a = &later.values<std::uint8_t>()[3 * (row * kWidth + left)];
    const std::uint8_t* b = &earlier.values<std::uint8_t>()[3 * ((row + dy) * kWidth + left + dx)];
    for (int i = 0; i < samples; ++i) sum += std::abs(a[i] - b[i]);
  }
  return sum / (255.0 * rows * samples);
}

}  // namespace

double unexplained_change(const Tensor& earlier, const Tensor& later) {
  double sum = 0;
  int blocks = 0;
  for (int y = 0; y < kThumbnailSize.height; y += kBlockSide) {
    for (int x = 0; x < kThumbnailSize.width; x += kBlockSide, ++blocks) {
      double best = 1;
      for (int dy = -kSearchRadius; dy <= kSearchRadius; ++dy) {
        for (int dx = -kSearchRadius; dx <= kSearchRadius; ++dx)
          best = std::min(best, block_difference(earlier, later, x, y, dx, dy));
      }
      sum += best;
    }
  }
  return sum / blocks;
}

bool is_scene_cut(double change, std::optional<double> around) {
  constexpr double kMinChange = 0.025;
  constexpr double kMinRatio = 2.5;
  return change > kMinChange && change > kMinRatio * around.value_or(kMinChange);
}

}  // namespace impasto::video
