// Brings convolutions into the form that Winograd's method needs: stride 1, and 2 to 5 taps each way.
//
// A transposed convolution has that form in each phase, and a dilated one on each lattice. One of stride 2 is
// a sum of four, each on every other row and column of the input. A larger filter is likewise a sum of its
// blocks.
#pragma once

#include <bitset>

#include "backends/cpu/convolution/tiled_kernel.h"
#include "backends/cpu/simd/winograd_points.h"

namespace impasto::cpu {

/// Channels of the input that are transformed together.
struct Piece {
  int first_channel = 0;  ///< Within a group.
  int channels = 0;
  int row = 0;  ///< This and the column are those of its first tap.
  int column = 0;
  bool doubled = false;  ///< Read from its source before that is upsampled.
  int offset = 0;        ///< Of its channels in the spectrum.
  /// The positions in a tile at which neither the transformed input nor the filter is always zero.
  std::bitset<kMaxWinogradSize * kMaxWinogradSize> live;
};

/// Pieces that are in the cache together.
struct Stage {
  std::vector<Piece> pieces;
  int width = 0;  ///< Their channels, each piece's in whole vectors.
};

struct WinogradPlan {
  WinogradRoutines routines;
  std::vector<Stage> stages;
  std::vector<Panel> panels;
  std::vector<Slice> slices;  ///< The panels of a slice share the transformed inputs.
  Tiling tiling;              ///< Its tiles are blocks of Winograd tiles.
  int input_width = 0;        ///< Of the widest stage.
  int output_width = 0;       ///< Of the widest slice.

  int positions() const { return routines.size * routines.size; }
  int taps() const { return routines.size - routines.outputs + 1; }
  int block_tiles() const { return tiling.height * tiling.width / (routines.outputs * routines.outputs); }
  /// The multiplications for one output of one tile.
  Index depth() const;
};

std::optional<WinogradPlan> plan_winograd(const Request& request, const WinogradRoutines& routines);
double estimate(const Request& request, const WinogradPlan& plan);

/// The plan with smaller tasks, if it has too few to keep the threads busy. Its results stay the same.
WinogradPlan shared_among_threads(const Request& request, const WinogradPlan& plan);

/// The transformed filter of an output, as [stage, position, live piece, channel].
Packing winograd_packing(const Convolution& conv, const WinogradPlan& plan, int lanes);

}  // namespace impasto::cpu
