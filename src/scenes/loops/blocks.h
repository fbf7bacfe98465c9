// Columns and cubes under a depth picture.
#pragma once

#include "scenes/loops/maps.h"
#include "scenes/loops/sums.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// A tile's cells. The lattice's y counts layers of cubes.
struct Plot {
  Lattice lattice;
  Vec3 whole;  ///< The size of the volume.
  Vec2 first;  ///< The tile's corner, in shares of that.
  Vec2 cell;   ///< A cell's size, likewise.

  IMPASTO_PORTABLE int columns() const { return lattice.cells.x * lattice.cells.z; }
  IMPASTO_PORTABLE Int2 cell_at(Index column) const {
    return {column % lattice.cells.x, column / lattice.cells.x};
  }
  IMPASTO_PORTABLE Vec2 place_of(const Int2& at) const { return first + (Vec2(at) + 0.5F) * cell; }
  IMPASTO_PORTABLE float layer_height() const { return cell.x * whole.x; }
  IMPASTO_PORTABLE bool keeps(const Int2& at) const {
    constexpr float kRounding = 1e-6F;
    const Vec2 overhang = glm::abs(place_of(at) - 0.5F) + cell / 2.0F - 0.5F;
    return glm::max(overhang.x, overhang.y) < kRounding;
  }
};

struct Column {
  float height;  ///< 0 for a cell that is dropped.
  int layers;    ///< Whose centres lie under that.
  Vec3 colour;
};

struct RaiseColumns {
  IMPASTO_PORTABLE void operator()(Index column) const {
    const Int2 at = plot.cell_at(column);
    const Vec2 place = plot.place_of(at) + scroll;
    const float height = plot.keeps(at) ? saturate(depths.nearest(place)) * plot.whole.y : 0;
    columns[column] = {height, static_cast<int>(std::floor(height / plot.layer_height() + 0.5F)),
                       colours.pixels != nullptr ? colours.nearest(place) : Vec3(0)};
  }

  Plot plot;
  Map<float> depths;
  Map<Vec3> colours;
  Vec2 scroll;
  Column* columns;
};

struct FillVolume {
  IMPASTO_PORTABLE void operator()(Index voxel) const {
    const Int3 at = plot.lattice.cell_at(voxel);
    volume[voxel] = at.y < columns[at.z * plot.lattice.cells.x + at.x].layers ? 1 : 0;
  }

  Plot plot;
  const Column* columns;
  float* volume;
};

/// Only cubes that can be seen are built: a column's lowest, and those from its lowest neighbour's top on.
struct CountBlocks {
  IMPASTO_PORTABLE void operator()(Index column) const {
    const Column& own = columns[column];
    const Int2 at = plot.cell_at(column);
    const auto beside = [&](int x, int z) {
      const Int3& cells = plot.lattice.cells;
      return x < 0 || z < 0 || x >= cells.x || z >= cells.z ? 0 : columns[z * cells.x + x].layers;
    };
    const int covered = glm::min(glm::min(beside(at.x - 1, at.y), beside(at.x + 1, at.y)),
                                 glm::min(beside(at.x, at.y - 1), beside(at.x, at.y + 1)));
    const int hidden = glm::max(glm::min(covered, own.layers - 1) - 1, 0);
    counts[column] = fills ? own.layers - hidden : int{own.height > 0};
  }

  Plot plot;
  const Column* columns;
  bool fills;
  int* counts;
};

/// The pattern is a cube from 0 to 1.
struct PlaceBlock {
  IMPASTO_PORTABLE Vertex operator()(int block, const Vertex& pattern) const {
    if (block >= starts[plot.columns()]) return {};
    const int index = maker_of(starts, plot.columns(), block);
    const Column& column = columns[index];
    const int layer = block == starts[index] ? 0 : column.layers - (starts[index + 1] - block);
    const float height =
        fills ? (real(layer) + pattern.position.y) * plot.layer_height() : pattern.position.y * column.height;
    const Vec2 place = plot.place_of(plot.cell_at(index)) + (on_floor(pattern.position) - 0.5F) * plot.cell;
    const Vec3 land[] = {{0.01F, 0.06F, 0.25F}, {0.02F, 0.3F, 0.5F},   {0.75F, 0.6F, 0.3F},
                         {0.2F, 0.45F, 0.06F},  {0.05F, 0.24F, 0.05F}, {0.25F, 0.17F, 0.1F},
                         {0.33F, 0.3F, 0.3F},   {0.95F, 0.95F, 1}};
    Rng grain = Rng(index).split(layer);
    const float level = (fills ? (real(layer) + 0.5F) * plot.layer_height() : height) / plot.whole.y;
    return {lifted((place - 0.5F) * on_floor(plot.whole), height), pattern.normal,
            has_colours ? column.colour : ramp(land, level) * roll(grain, 0.85F, 1)};
  }

  Plot plot;
  const Column* columns;
  const int* starts;
  bool fills;
  bool has_colours;
};

}  // namespace impasto::scenes
