#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

/// Describes a subgraph that runs on overlapping tiles of one size, whose results are blended. Unlike exact
/// tiling, this works for any model, but a tile sees nothing of the image beyond its edges.
///
/// The tiled nodes may also read constants, and may read inputs or earlier values uncropped. The nodes after
/// them may read any input or earlier value.
struct BlendedTiling {
  /// The nodes `[first_node, end_node)` run on each tile.
  std::size_t first_node = 0;
  std::size_t end_node = 0;
  /// The earlier values that are split into tiles. They are float32 [1, C, H, W], all with the same H and W.
  std::vector<std::string> inputs;
  /// The names under which the tiled nodes read their crops of `inputs`, each [1, C, tile.height,
  /// tile.width].
  std::vector<std::string> tile_inputs;
  /// The name of a tile's result, which is float32 [1, C', h * scale_y, w * scale_x]. h and w are the tile's
  /// height and width, less `2 * margin`.
  std::string tile_output;
  /// The name under which later nodes read the blended image, which is [1, C', h * scale_y, w * scale_x]. h
  /// and w are H and W, less `2 * margin`.
  std::string output;
  Size tile;                 ///< The tile size, which is no larger than the inputs.
  std::int64_t overlap = 0;  ///< The minimum overlap of neighbouring tiles' results, in input pixels.
  /// The input pixels that unpadded convolutions remove from each edge of a tile.
  std::int64_t margin = 0;
  /// The alignment of tile origins. `H - tile.height` and `W - tile.width` must be multiples of it too.
  std::int64_t alignment = 1;
};

}  // namespace impasto
