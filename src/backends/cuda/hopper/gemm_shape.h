#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/hopper/arguments.h"

namespace impasto::cuda::hopper {

/// Whether the kernel can run the convolution. Its sources are read in place, and only scaled.
bool fits_gemm(const Convolution& conv);

/// The equal forms of a convolution that fill the kernel's tiles best. A pointwise one is a single row of
/// pixels. One with few outputs may compute two or four rows at once, as phases of a taller window.
std::vector<Convolution> gemm_forms(const Convolution& conv);

/// A convolution as a GEMM. Its K is ordered [segment, depth, tap row, tap column], and its M is
/// [phase, channel] with each phase padded to whole vectors. No schedule changes that, so all share their
/// packed weights.
struct GemmShape {
  /// How the taps along one axis fall on grids of input pixels that are a stride apart.
  struct Axis {
    explicit Axis(const Window& window);

    int tap_count(int grid) const { return divide_up(taps - grid, grids); }
    /// The pixels that a box has beyond those of its tile.
    int halo() const { return (tap_count(0) - 1) * spacing; }

    int taps;
    int grids;    ///< Tap `t` falls on the grid `t % grids`.
    int spacing;  ///< Between the taps of a grid, in its pixels.
  };

  explicit GemmShape(const Convolution& conv);

  std::size_t weight_bytes() const { return std::size_t{kStepBytes} * steps * padded_tiles(); }
  /// Two warpgroups may take neighbouring tiles.
  int padded_tiles() const { return round_up(output_tiles, kMmaWarpgroups); }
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
  bool has_float_results;  ///< Whether the epilogue runs in float32, which allows it any formula and layout.
};

}  // namespace impasto::cuda::hopper
