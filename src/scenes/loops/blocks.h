// The kernels of the voxel scene, which build columns or cubes under a height map.
#pragma once

#include "scenes/loops/maps.h"
#include "scenes/loops/scan.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// The cells of the tile that is built. The lattice's y axis counts layers of cubes.
struct VoxelTile {
  Lattice lattice;
  Vec3 whole;  ///< The size of the whole volume.
  Vec2 first;  ///< The tile's corner, as a fraction of the whole volume.
  Vec2 cell;   ///< A cell's size, as a fraction of the whole volume.

  IMPASTO_PORTABLE int columns() const { return lattice.cells.x * lattice.cells.z; }
  IMPASTO_PORTABLE Int2 cell_at(Index column) const {
    return {column % lattice.cells.x, column / lattice.cells.x};
  }
  IMPASTO_PORTABLE Vec2 uv_of(const Int2& at) const { return first + (Vec2(at) + 0.5F) * cell; }
  IMPASTO_PORTABLE float layer_height() const { return cell.x * whole.x; }
  IMPASTO_PORTABLE bool keeps(const Int2& at) const {
    constexpr float kRounding = 1e-6F;
    const Vec2 overhang = glm::abs(uv_of(at) - 0.5F) + cell / 2.0F - 0.5F;
    return glm::max(overhang.x, overhang.y) < kRounding;
  }
};

struct Column {
  float height;  ///< The height, which is 0 for a cell that is dropped.
  int layers;    ///< The number of cubes whose centres lie under `height`.
  Vec3 colour;
};

struct ComputeColumns {
  IMPASTO_PORTABLE void operator()(Index column) const {
    const Int2 at = tile.cell_at(column);
    const Vec2 uv = tile.uv_of(at) + scroll;
    const float height = tile.keeps(at) ? saturate(depths.nearest(uv)) * tile.whole.y : 0;
    columns[column] = {height, static_cast<int>(std::floor(height / tile.layer_height() + 0.5F)),
                       colours.pixels != nullptr ? colours.nearest(uv) : Vec3(0)};
  }

  VoxelTile tile;
  FloorMap<float> depths;
  FloorMap<Vec3> colours;
  Vec2 scroll;
  Column* columns;
};

struct FillVolume {
  IMPASTO_PORTABLE void operator()(Index voxel) const {
    const Int3 at = tile.lattice.cell_at(voxel);
    volume[voxel] = at.y < columns[at.z * tile.lattice.cells.x + at.x].layers ? 1 : 0;
  }

  VoxelTile tile;
  const Column* columns;
  float* volume;
};

/// Counts each column's blocks. Hidden cubes are culled, which leaves a column's bottom and top cubes and
/// those above its lowest neighbour.
struct CountBlocks {
  IMPASTO_PORTABLE void operator()(Index column) const {
    const Column& own = columns[column];
    const Int2 at = tile.cell_at(column);
    const auto beside = [&](int x, int z) {
      const Int3& cells = tile.lattice.cells;
      return x < 0 || z < 0 || x >= cells.x || z >= cells.z ? 0 : columns[z * cells.x + x].layers;
    };
    const int covered = glm::min(glm::min(beside(at.x - 1, at.y), beside(at.x + 1, at.y)),
                                 glm::min(beside(at.x, at.y - 1), beside(at.x, at.y + 1)));
    const int hidden = glm::max(glm::min(covered, own.layers - 1) - 1, 0);
    counts[column] = fills ? own.layers - hidden : int{own.height > 0};
  }

  VoxelTile tile;
  const Column* columns;
  bool fills;
  int* counts;
};

/// Places a vertex of a block. The prototype is the cube from 0 to 1.
struct PlaceBlock {
  IMPASTO_PORTABLE Vertex operator()(int block, const Vertex& prototype) const {
    if (block >= starts[tile.columns()]) return {};
    const int index = find_segment(starts, tile.columns(), block);
    const Column& column = columns[index];
    const int layer = block == starts[index] ? 0 : column.layers - (starts[index + 1] - block);
    const float height = fills ? (to_float(layer) + prototype.position.y) * tile.layer_height()
                               : prototype.position.y * column.height;
    const Vec2 uv = tile.uv_of(tile.cell_at(index)) + (xz(prototype.position) - 0.5F) * tile.cell;
    const Vec3 land[] = {{0.01F, 0.06F, 0.25F}, {0.02F, 0.3F, 0.5F},   {0.75F, 0.6F, 0.3F},
                         {0.2F, 0.45F, 0.06F},  {0.05F, 0.24F, 0.05F}, {0.25F, 0.17F, 0.1F},
                         {0.33F, 0.3F, 0.3F},   {0.95F, 0.95F, 1}};
    Rng grain = Rng(index).split(layer);
    const float level = (fills ? (to_float(layer) + 0.5F) * tile.layer_height() : height) / tile.whole.y;
    return {with_height((uv - 0.5F) * xz(tile.whole), height), prototype.normal,
            has_colours ? column.colour : ramp(land, level) * random_float(grain, 0.85F, 1)};
  }

  VoxelTile tile;
  const Column* columns;
  const int* starts;
  bool fills;
  bool has_colours;
};

}  // namespace impasto::scenes
