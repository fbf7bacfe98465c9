#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {

/// Returns whether the Hopper and Ampere GEMMs support the convolution with sources of that type. Sources are
/// read in place, and may have a per-channel scale. Only the Ampere kernel takes float32, in
/// pointwise layers.
bool fits_gemm(const Convolution& conv, DataType type = DataType::Float16);

/// Reshapes a pointwise convolution so that the pixels of all images, or else of each image, are one row, if
/// the strides allow that. For an fp32 epilogue they form one column of strips.
std::optional<Convolution> flattened(const Convolution& conv);

/// Returns the equivalent forms of a convolution that fill the tiles best. A pointwise one is `flattened`.
/// One with few output channels may compute two or four rows at once, as phases of a taller filter.
std::vector<Convolution> gemm_forms(const Convolution& conv);

/// A convolution as an implicit GEMM. K is ordered [segment, channel step, tap column, tap row], and the
/// outputs are [phase, channel] with each phase padded to whole vectors. No kernel or schedule changes that
/// layout, so all of them share their packed weights.
struct GemmShape {
  /// How the taps along one axis fall on grids of input pixels that are a stride apart.
  struct TapGrids {
    explicit TapGrids(const PolyphaseAxis& window);

    int tap_count(int grid) const { return divide_up(taps - grid, grids); }
    /// Returns the pixels by which an input box exceeds its tile.
    int halo() const { return (tap_count(0) - 1) * spacing; }

    int taps;
    int grids;    ///< Tap `t` falls on the grid `t % grids`.
    int spacing;  ///< The distance between the taps of one grid, in that grid's pixels.
  };

  explicit GemmShape(const Convolution& conv);

  int step_channels() const { return has_fp32_sources ? kFp32StepChannels : kStepChannels; }
  std::size_t weight_bytes() const { return std::size_t{kStepBytes} * steps * padded_tiles(); }
  int padded_tiles() const { return round_up(output_tiles, kMaxTilesAcross); }
  /// Returns whether the results fill at most half of a tile's output channels.
  bool is_narrow(const Convolution& conv) const {
    return std::min(tile_vectors, conv.phases() * phase_vectors) <= kTileVectors / 2;
  }
  /// Returns whether each group of `tiles` consecutive output tiles reads the same input pixels.
  bool has_common_origins(const Convolution& conv, int tiles) const;

  /// Returns the packed 16-bit weights, followed by the biases as floats. A layer norm's centring, gain and
  /// bias are folded into them.
  std::shared_ptr<const DeviceMemory> on_device(const Convolution& conv, const Gpu& gpu,
                                                const CompileContext& context) const;

  TapGrids rows;
  TapGrids columns;
  std::vector<Segment> segments;
  int steps = 0;
  int phase_vectors;
  /// The result vectors in a tile. With a gate, the tile's second half holds the other factors.
  int tile_vectors;
  int output_tiles;
  bool has_fp32_sources;
  bool has_fp32_epilogue;  ///< Whether the epilogue runs in fp32, which supports any expression and layout.
};

/// Counts the epilogue operands that are whole feature maps, and not one vector of channels.
int operand_maps(const Convolution& conv);

/// Returns the convolution's memory traffic for images, if each is read or written once.
double memory_bytes(const Convolution& conv);

/// Returns the pair of one of the `gemm_forms` and one of its schedules that has the lowest estimated cost.
template <class Plan, class PossibleSchedules>
std::optional<Plan> cheapest_plan(const Convolution& conv, DataType type, const Gpu& gpu,
                                  PossibleSchedules possible_schedules) {
  std::optional<Plan> best;
  if (!fits_gemm(conv, type)) return best;
  for (Convolution& form : gemm_forms(conv)) {
    const auto schedules = possible_schedules(form, GemmShape(form), gpu);
    const auto fastest = std::ranges::min_element(schedules, {}, [](const auto& one) { return one.cycles; });
    if (fastest != schedules.end() && (!best || fastest->cycles < best->schedule.cycles))
      best = {std::move(form), *fastest};
  }
  return best;
}

}  // namespace impasto::cuda
