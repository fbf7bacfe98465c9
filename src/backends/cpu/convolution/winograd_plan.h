// Decomposes convolutions into the form that the Winograd algorithm needs: stride 1, and 2 to 5 taps per
// axis.
//
// A transposed convolution has that form in each phase, and a dilated one on each lattice. One of stride 2 is
// a sum of four, each on every other row and column of the input (polyphase decomposition). A larger filter
// is a sum of its blocks.
#pragma once

#include <bitset>

#include "backends/cpu/convolution/tiled_kernel.h"
#include "backends/cpu/simd/winograd_points.h"

namespace impasto::cpu {

/// Input channels that are transformed together, for one block or polyphase component of the filter.
struct WinogradPiece {
  int first_channel = 0;  ///< The first channel, counted within a group.
  int channels = 0;
  int row = 0;  ///< The row and the column of the piece's first tap in the filter.
  int column = 0;
  bool upsampled = false;  ///< Whether the piece reads its source before 2x upsampling.
  int offset = 0;          ///< The offset of the piece's channels in the transformed inputs.
  /// The positions in a tile at which neither the transformed input nor the filter is always zero.
  std::bitset<kMaxWinogradSize * kMaxWinogradSize> live;
};

/// A K block: the pieces whose transformed inputs are in the cache together.
struct WinogradStage {
  std::vector<WinogradPiece> pieces;
  int width = 0;  ///< The total channels, with each piece padded to whole vectors.
};

struct WinogradPlan {
  WinogradTransforms transforms;
  std::vector<WinogradStage> stages;
  std::vector<Panel> panels;
  std::vector<PanelSlice> slices;  ///< The panels of a slice share the transformed inputs.
  Tiling tiling;                   ///< Each tile of this tiling is a block of Winograd tiles.
  int input_width = 0;             ///< The channels of the widest stage.
  int output_width = 0;            ///< The channels of the widest slice.

  int positions() const { return transforms.size * transforms.size; }
  int taps() const { return transforms.size - transforms.outputs + 1; }
  int block_tiles() const { return tiling.height * tiling.width / (transforms.outputs * transforms.outputs); }
  /// Returns K summed over all positions: the multiply-adds for one output channel of one tile.
  Index k_size() const;
};

std::optional<WinogradPlan> plan_winograd(const ConvProblem& problem, const WinogradTransforms& transforms);
double estimate(const ConvProblem& problem, const WinogradPlan& plan);

/// Returns the plan with smaller tasks, if it has too few to keep the threads busy. Results do not change.
WinogradPlan split_for_threads(const ConvProblem& problem, const WinogradPlan& plan);

/// Returns a packing of the transformed filter, with K ordered as [stage, position, live piece, channel].
Packing winograd_packing(const Convolution& conv, const WinogradPlan& plan, int lanes);

}  // namespace impasto::cpu
