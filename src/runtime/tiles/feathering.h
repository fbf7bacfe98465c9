// The positions and feathering weights of blended tiles. The weights are separable: a pixel's weight is the
// product of a row weight and a column weight.
#pragma once

#include <vector>

#include "graph/program.h"
#include "runtime/tiles/blended.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// The evenly spaced tiles along one axis of the image.
class FeatheredAxis {
 public:
  /// `extent` and `tile` are in input pixels, and `result` is the extent of one tile's result.
  FeatheredAxis(const BlendedTiling& tiling, std::int64_t extent, std::int64_t tile, std::int64_t result);

  std::int64_t count() const { return std::ssize(inputs_); }
  /// These return the input pixels that a tile reads, and the pixels of the blended image that it contributes
  /// to.
  Range input(std::int64_t tile) const { return inputs_[tile]; }
  Range output(std::int64_t tile) const { return outputs_[tile]; }
  std::int64_t output_extent() const { return outputs_.back().end; }

  /// Returns a float32 table of shape [tile, 2, pixel of the tile's result]. It holds each tile's own
  /// weights, and then the summed weights of the earlier tiles. The weights of each pixel sum to 1.
  Tensor weights() const;

 private:
  std::vector<Range> inputs_;
  std::vector<Range> outputs_;
};

/// The indices of the inputs that `append_feathering` adds to a program.
struct FeatheringInputs {
  /// The tile's box of the blended image, which is uninitialised where no tile has written yet.
  std::size_t blend = 0;
  /// The tile's entries of `FeatheredAxis::weights`, for the vertical and the horizontal axis.
  std::size_t row_weights = 0;
  std::size_t column_weights = 0;
};

/// Appends steps that mix a tile's result, which is the program's only output, into the blend of the earlier
/// tiles in raster order. The updated blend becomes the output. It is a running weighted mean, and so is
/// exact where tiles agree.
FeatheringInputs append_feathering(Program& tile);

}  // namespace impasto::tiles
