#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {

/// Whether the GEMM kernels can run the convolution with sources of that type. They are read in place, and
/// halves may be scaled. Only the kernel for Ampere takes float32, in pointwise layers.
bool fits_gemm(const Convolution& conv, DataType type = DataType::Float16);

/// A pointwise convolution with the pixels of all images, or else of each, in one row, if strides allow that.
/// For float results they lie in one column of strips.
std::optional<Convolution> flattened(const Convolution& conv);

/// The equal forms of a convolution that fill the tiles best. A pointwise one is `flattened`. One with few
/// outputs may compute two or four rows at once, as phases of a taller window.
std::vector<Convolution> gemm_forms(const Convolution& conv);

/// A convolution as a GEMM. Its K is ordered [segment, depth, tap column, tap row], and its M is
/// [phase, channel] with each phase padded to whole vectors. No kernel or schedule changes that, so all share
/// their packed weights.
struct GemmShape {
  /// How the taps along one axis fall on grids of input pixels that are a stride apart.
  struct Axis {
    explicit Axis(const PolyphaseAxis& window);

    int tap_count(int grid) const { return divide_up(taps - grid, grids); }
    /// The pixels that a box has beyond those of its tile.
    int halo() const { return (tap_count(0) - 1) * spacing; }

    int taps;
    int grids;    ///< Tap `t` falls on the grid `t % grids`.
    int spacing;  ///< Between the taps of a grid, in its pixels.
  };

  explicit GemmShape(const Convolution& conv);

  int step_channels() const { return has_float_sources ? kFloatStepChannels : kStepChannels; }
  std::size_t weight_bytes() const { return std::size_t{kStepBytes} * steps * padded_tiles(); }
  int padded_tiles() const { return round_up(output_tiles, kMaxTilesAcross); }
  /// Whether the results fill at most half of a tile's outputs.
  bool is_narrow(const Convolution& conv) const {
    return std::min(tile_vectors, conv.phases() * phase_vectors) <= kTileVectors / 2;
  }
  /// Whether each so many tiles of outputs read the same pixels.
  bool has_common_origins(const Convolution& conv, int tiles) const;

  /// The weights as halves, and then the biases as floats. A layer norm's centring, gain and bias are in
  /// them.
  std::shared_ptr<const DeviceMemory> on_device(const Convolution& conv, const Gpu& gpu,
                                                const CompileContext& context) const;

  Axis rows;
  Axis columns;
  std::vector<Segment> segments;
  int steps = 0;
  int phase_vectors;
  int tile_vectors;  ///< Of the result. With a gate, a tile's second half is the other factors.
  int output_tiles;
  bool has_float_sources;
  bool has_float_results;  ///< Whether the epilogue runs in float32, which allows it any formula and layout.
};

/// The operands that are whole images, and not one vector of channels.
int operand_maps(const Convolution& conv);

/// What the convolution reads and writes of images, if each is read once.
double memory_bytes(const Convolution& conv);

/// Among the `gemm_forms` and their schedules, the pair with the lowest estimate.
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
