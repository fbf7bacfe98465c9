// Motion-compensated frame interpolation. Finding a pixel's warp costs many times more than applying it, so
// warps are found on a coarse grid and interpolated bilinearly inside its cells. They are applied to the
// planes of the pictures as those are stored, since converting a picture would take longer than warping it.
#pragma once

#include <cmath>
#include <cstddef>
#include <type_traits>

#include "backends/builtins/guides.h"

namespace impasto::builtins {

/// The weighted sum of the four neighbours of a position in each of two planes. Integer samples have
/// fixed-point weights, which add up to exactly 1.
template <class Sample>
class BilinearBlend {
 public:
  /// The samples of one SIMD vector. `store` reads whole vectors, so a plane needs this many spare ones at
  /// its end.
  static constexpr int kVector = 16 / sizeof(Sample);

  /// Adds a plane's taps, of which the first is at `first`. `right` and `down` are the strides to the others.
  IMPASTO_PORTABLE void set(int plane, const Sample* first, int right, int down, Point fraction,
                            float share) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const bool is_right = i % 2 == 1;
      const bool is_below = i >= 2;
      taps_[4 * plane + i] = first + (is_right ? right : 0) + (is_below ? down : 0);
      const float weight =
          share * (is_right ? fraction.x : 1 - fraction.x) * (is_below ? fraction.y : 1 - fraction.y);
      if constexpr (kIsFloat) {
        weights_[4 * plane + i] = weight;
      } else {
        total_ += weight * kOne;
        const int rounded = static_cast<int>(total_);
        weights_[4 * plane + i] = static_cast<Weight>(rounded - rounded_total_);
        rounded_total_ = rounded;
      }
    }
  }

  /// Writes `count` samples, which lie `offset` samples after those at `to` and after the taps.
  IMPASTO_PORTABLE void store(Sample* to, int offset, int count) const {
    const int end = offset + count;
    for (int first = offset; first < end; first += kVector) {
      Sample blended[kVector];
      for (int i = 0; i < kVector; ++i) {
        Sum sum = kIsFloat ? 0 : kOne / 2;
        IMPASTO_UNROLL
        for (int tap = 0; tap < 8; ++tap) sum += static_cast<Sum>(taps_[tap][first + i]) * weights_[tap];
        blended[i] = static_cast<Sample>(sum / kOne);
      }
      if (first + kVector <= end) {
        for (int i = 0; i < kVector; ++i) to[first + i] = blended[i];
      } else {
        for (int i = 0; first + i < end; ++i) to[first + i] = blended[i];
      }
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_floating_point_v<Sample>;
  using Weight = std::conditional_t<kIsFloat, float, std::uint16_t>;
  using Sum = std::conditional_t<sizeof(Sample) == 2, std::uint32_t, Weight>;
  static constexpr int kOne = kIsFloat ? 1 : sizeof(Sample) == 1 ? 1 << 8 : 1 << 15;

  const Sample* taps_[8];
  Weight weights_[8];
  float total_ = 0.5F;  ///< The sum of the exact weights so far, plus a half for rounding.
  int rounded_total_ = 0;
};

/// Draws one plane of the frame. A work item is one cell of the grid.
struct InterpolatePlane {
  /// Corners whose warps differ by more than this share of the cell belong to different surfaces.
  static constexpr float kMaxStretch = 0.25F;

  IMPASTO_PORTABLE static float squared_gap(const Warp& a, const Warp& b) {
    return std::max((a.earlier - b.earlier).squared_length(), (a.later - b.later).squared_length());
  }

  /// A rectangle of the plane's pixels.
  struct Block {
    int x, y, width, height;
  };

  /// Returns where a block's first pixel lies in key frame 0 or 1.
  IMPASTO_PORTABLE Point place_of(const Block& block, const Warp& warp, int key) const {
    return Point{static_cast<float>(block.x), static_cast<float>(block.y)} +
           (key == 0 ? warp.earlier : warp.later) / subsampling;
  }

  /// Returns whether the block can be sampled without clamping, with any warp within `spread` pixels of
  /// `warp`.
  IMPASTO_PORTABLE bool is_inside(const Block& block, const Warp& warp, float spread) const {
    const float margin = spread + 0.5F;  // The half pixel covers rounding.
    const auto fits = [&](Point first) {
      return first.x >= margin && first.y >= margin &&
             first.x + margin < static_cast<float>(frame.width - block.width) &&
             first.y + margin < static_cast<float>(frame.height - block.height);
    };
    return fits(place_of(block, warp, 0)) && fits(place_of(block, warp, 1));
  }

  /// Draws a block with one warp. The block is inside, or else a single pixel.
  template <class Sample>
  IMPASTO_PORTABLE void draw(const Block& block, const Warp& warp) const {
    const int pitch = frame.width * channels;
    const auto offset_of = [&](int column, int row) { return std::int64_t{row} * pitch + column * channels; };
    BilinearBlend<Sample> blend;
    IMPASTO_UNROLL
    for (int key = 0; key < 2; ++key) {
      const Point place = frame.clamped(place_of(block, warp, key));
      const int column = static_cast<int>(place.x);
      const int row = static_cast<int>(place.y);
      blend.set(key, static_cast<const Sample*>(keys[key]) + offset_of(column, row),
                column + 1 < frame.width ? channels : 0, row + 1 < frame.height ? pitch : 0,
                place - Point{static_cast<float>(column), static_cast<float>(row)},
                key == 0 ? 1 - warp.share : warp.share);
    }
    Sample* to = reinterpret_cast<Sample*>(frame.pixels) + offset_of(block.x, block.y);
    for (int row = 0; row < block.height; ++row) {
      blend.store(to, row * pitch, block.width * channels);
      for (int i = 1; opaque != 0 && i <= block.width; ++i)
        to[row * pitch + i * channels - 1] = static_cast<Sample>(opaque);
    }
  }

  template <class Sample>
  IMPASTO_PORTABLE void draw_cell(int index) const {
    // Neighbours share a warp as long as that moves none of them by more than about this many pixels.
    constexpr float kMaxDrift = 0.125F;
    const int row = index / (grid.warps.width - 1);
    const int column = index % (grid.warps.width - 1);
    const Warp* above = grid.warps.pixels + std::int64_t{row} * grid.warps.width + column;
    const Warp* below = above + grid.warps.width;
    const Point extent = Point{1, 1} * static_cast<float>(grid.cell) / subsampling;
    Block cell{0, 0, static_cast<int>(extent.x), static_cast<int>(extent.y)};
    cell.x = column * cell.width;
    cell.y = row * cell.height;
    cell.width = std::min(cell.width, frame.width - cell.x);
    cell.height = std::min(cell.height, frame.height - cell.y);

    const float spread =
        std::sqrt(std::max(squared_gap(above[0], above[1]),
                           std::max(squared_gap(above[0], below[0]), squared_gap(above[0], below[1]))));
    const bool searches =
        search.later.guides.pixels != nullptr &&
        (spread > kMaxStretch * static_cast<float>(grid.cell) || above[0].share != above[1].share ||
         above[0].share != below[0].share || above[0].share != below[1].share);
    int side = searches || !is_inside(cell, above[0], spread) ? 1 : grid.cell;
    while (side > 1 && static_cast<float>(side - 1) * spread > 2 * kMaxDrift * static_cast<float>(grid.cell))
      side = (side + 1) / 2;

    for (int y = 0; y < cell.height; y += side) {
      for (int x = 0; x < cell.width; x += side) {
        const Block block{cell.x + x, cell.y + y, std::min(side, cell.width - x),
                          std::min(side, cell.height - y)};
        const Point centre =
            Point{static_cast<float>(2 * x + block.width - 1), static_cast<float>(2 * y + block.height - 1)} *
            0.5F / extent;
        draw<Sample>(
            block,
            searches
                ? search.at(rescaled({static_cast<float>(block.x), static_cast<float>(block.y)}, subsampling))
                : mix(mix(above[0], above[1], centre.x), mix(below[0], below[1], centre.x), centre.y));
      }
    }
  }

  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    if (sample_bytes == 1) return draw_cell<std::uint8_t>(static_cast<int>(index));
    if (sample_bytes == 2) return draw_cell<std::uint16_t>(static_cast<int>(index));
    draw_cell<float>(static_cast<int>(index));
  }

  const void* keys[2];     ///< The plane in the earlier and the later key frame, laid out as in `frame`.
  Image<std::byte> frame;  ///< Its pixels have `channels` samples each.
  WarpGrid grid;           ///< Its cell is a multiple of `subsampling`.
  /// If it has guides, each pixel is searched for in the cells that an object's outline crosses. Estimated
  /// flow is too noisy for that, and would speckle.
  GuideSearch search;
  Point subsampling;  ///< The frame's pixels for each of the plane's: 1, 2 or 4 each way.
  int channels;
  int sample_bytes;  ///< 1 and 2 stand for unsigned integers, and 4 for floats.
  int opaque;        ///< Unless it is 0, the value that each pixel's last sample is set to.
};

}  // namespace impasto::builtins
