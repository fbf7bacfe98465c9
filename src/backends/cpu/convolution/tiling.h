// How the work of a convolution is cut up: its pixels into tiles, and its filter's outputs into panels.
//
// Tiles are counted in window positions. Each position gives one output pixel for every phase.
#pragma once

#include <vector>

#include "backends/cpu/segments.h"
#include "graph/convolution.h"

namespace impasto::cpu {

/// A window as tiles see it. A dilated convolution is an ordinary one on each of several interleaved lattices
/// of pixels, so a tile takes the pixels of one lattice and needs no wider a halo than without dilation.
struct TileAxis {
  TileAxis(const PolyphaseAxis& window, Index outputs, int least_lattice);

  Index positions;  ///< Of the window, in all lattices.
  int lattice = 1;  ///< The distance between the pixels of a tile.
  int taps;
  int stride;
  int dilation;  ///< That remains within a lattice.
  int origin;    ///< The least of the phases'.
  int span;      ///< From there to the end of the last phase's window.

  Index lattice_positions() const { return divide_up(positions, lattice); }
  int inputs_for(int count) const { return (count - 1) * stride + span; }
  Range inputs_for(const Range& tile) const {
    return {tile.first * stride + origin, inputs_for(static_cast<int>(tile.count)), lattice};
  }
};

struct Tile {
  Index index = 0;  ///< Through all images.
  Index image = 0;
  Range rows;  ///< May be empty.
  Range columns;

  int height() const { return static_cast<int>(rows.count); }
  int width() const { return static_cast<int>(columns.count); }
};

struct TileWishes {
  int pixels = 0;
  int widest = 0;
  int row_multiple = 1;
  int column_multiple = 1;
  Index patch_pixels = 0;  ///< The most inputs that a tile should read.
};

/// Where it bears on results it does not depend on the number of threads, and so neither do they.
struct Tiling {
  /// Dilations below `least_lattice` stay within a tile.
  explicit Tiling(const Convolution& conv, int least_lattice = 2);

  Index images;
  TileAxis rows;
  TileAxis columns;
  int height = 1;  ///< Of a whole tile.
  int width = 1;

  /// Chooses tiles of nearly equal sizes.
  void fit(TileWishes wishes);

  Index per_image() const { return down() * across(); }
  Index count() const { return images * per_image(); }
  Tile operator[](Index index) const;

  double positions() const { return static_cast<double>(images * rows.positions * columns.positions); }
  int patch_rows() const { return rows.inputs_for(height); }
  int patch_columns() const { return columns.inputs_for(width); }
  /// The input pixels that all tiles read, halos included.
  double patch_pixels() const { return static_cast<double>(count()) * patch_rows() * patch_columns(); }

 private:
  Index down() const { return divide_up(rows.lattice_positions(), height) * rows.lattice; }
  Index across() const { return divide_up(columns.lattice_positions(), width) * columns.lattice; }
};

/// Consecutive outputs of a filter that read the same inputs.
struct Panel {
  int first_output = 0;
  int outputs = 0;
  int first_input = 0;
  int row_origin = 0;
  int column_origin = 0;
};

/// Panels have at most `most_units` units of outputs, and waste as little of a unit as they can.
std::vector<Panel> split_into_panels(const Convolution& conv, int unit, int most_units);

/// The length of each of the fewest nearly equal pieces, in multiples of `multiple`, no longer than `most`.
Index even_piece(Index length, Index most, Index multiple = 1);

}  // namespace impasto::cpu
