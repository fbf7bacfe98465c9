// Divides a convolution's work: its pixels into tiles (GEMM M), and its filter's outputs into panels (GEMM
// N).
//
// Tiles are measured in window positions. Each position gives one output pixel for every phase.
#pragma once

#include <vector>

#include "backends/cpu/segments.h"
#include "graph/convolution.h"

namespace impasto::cpu {

/// One spatial axis of a tiled convolution. A dilated convolution is an ordinary one on each of several
/// interleaved lattices of pixels, as in space-to-batch. A tile takes the pixels of one lattice, so its halo
/// is no wider than without dilation.
struct TileAxis {
  TileAxis(const PolyphaseAxis& window, Index outputs, int min_lattice);

  Index positions;  ///< The number of window positions in all lattices together.
  int lattice = 1;  ///< The distance between adjacent pixels of a tile.
  int taps;
  int stride;
  int dilation;  ///< The dilation that remains within a lattice.
  int origin;    ///< The minimum of the phases' origins.
  int span;      ///< The distance from `origin` to the end of the last phase's window.

  Index lattice_positions() const { return divide_up(positions, lattice); }
  int inputs_for(int count) const { return (count - 1) * stride + span; }
  Range inputs_for(const Range& tile) const {
    return {tile.first * stride + origin, inputs_for(static_cast<int>(tile.count)), lattice};
  }
};

struct Tile {
  Index index = 0;  ///< The tile's index among those of all images.
  Index image = 0;
  Range rows;  ///< The window positions, which may be an empty range.
  Range columns;

  int height() const { return static_cast<int>(rows.count); }
  int width() const { return static_cast<int>(columns.count); }
};

struct TileHints {
  int pixels = 0;
  int max_width = 0;
  int row_multiple = 1;
  int column_multiple = 1;
  Index patch_pixels = 0;  ///< The maximum number of input pixels that a tile should read.
};

/// The division of a convolution into tiles. Wherever it affects rounding it is independent of the number of
/// threads, so results are too.
struct Tiling {
  /// Dilations below `min_lattice` are not split into lattices.
  explicit Tiling(const Convolution& conv, int min_lattice = 2);

  Index images;
  TileAxis rows;
  TileAxis columns;
  int height = 1;  ///< The height of a full tile, in window positions.
  int width = 1;

  /// Chooses tiles of nearly equal sizes.
  void fit(TileHints hints);

  Index per_image() const { return down() * across(); }
  Index count() const { return images * per_image(); }
  Tile operator[](Index index) const;

  double positions() const { return static_cast<double>(images * rows.positions * columns.positions); }
  int patch_rows() const { return rows.inputs_for(height); }
  int patch_columns() const { return columns.inputs_for(width); }
  /// Returns the number of input pixels that all tiles read together, including halos.
  double patch_pixels() const { return static_cast<double>(count()) * patch_rows() * patch_columns(); }

 private:
  Index down() const { return divide_up(rows.lattice_positions(), height) * rows.lattice; }
  Index across() const { return divide_up(columns.lattice_positions(), width) * columns.lattice; }
};

/// An N tile of the GEMM: consecutive outputs of the filter that read the same inputs.
struct Panel {
  int first_output = 0;
  int outputs = 0;
  int first_input = 0;
  int row_origin = 0;
  int column_origin = 0;
};

/// Returns panels of at most `max_units * unit` outputs, with as little padding to whole units as possible.
std::vector<Panel> split_into_panels(const Convolution& conv, int unit, int max_units);

/// Returns the block size that divides `length` into the fewest nearly equal blocks of at most `max_length`.
/// The size is a multiple of `multiple`.
Index balanced_block_size(Index length, Index max_length, Index multiple = 1);

}  // namespace impasto::cpu
