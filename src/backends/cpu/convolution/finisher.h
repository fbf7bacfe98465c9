// The output side of a convolution: the epilogue, phases, pooling, statistics and the store, while the sums
// of a tile are still in the cache.
#pragma once

#include "backends/cpu/convolution/reader.h"
#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/statistics.h"

namespace impasto::cpu {

/// Some rows of a tile, for some outputs of the filter.
struct Part {
  const Tile& tile;
  int first_row = 0;
  int rows = 0;
  int first_output = 0;
  int outputs = 0;
};

/// One run of a kernel.
struct Frame {
  const Dispatch& dispatch;
  float* moments = nullptr;  ///< For `Statistics`.
};

class Finisher {
 public:
  Finisher(const Routines& simd, const Convolution& conv, const Program& program, Index tiles_per_image);

  /// Describes sums in `patch`. Kernels add the bias, and apply an activation with which the epilogue starts.
  Sums sums(const Part& part, Patch<float> patch) const {
    Activation activation = activation_;
    if (!slopes_.empty()) activation.slopes = slopes_.data() + part.first_output;
    return {patch, part.rows, part.tile.width(), part.outputs, bias_.data() + part.first_output, activation};
  }

  /// The part's place in the output, if its sums can be written there and finished in place. Else `buffer`.
  Patch<float> place(const Frame& frame, const Part& part, Patch<float> buffer) const;

  /// The part's place in the output, if pooling is all that is left to do. A kernel that pools into it is
  /// done.
  std::optional<Patch<float>> pooled_place(const Frame& frame, const Part& part) const;

  /// Adds what finishing a tile reads and writes.
  void look_ahead(const Dispatch& dispatch, const Tile& tile, Lookahead& lookahead) const;

  /// Whether `finish` needs pixels of consecutive channels, padded to whole vectors unless they are in place.
  bool needs_pixels() const { return max_pool_ || statistics_; }

  /// `sums` is [row, column, output], and may be overwritten. The parts of a tile come from the top down.
  /// With a gate, a part has all outputs of the filter.
  void finish(const Frame& frame, const Part& part, const Box& sums) const;

  PackedWeightSpan bias() {
    return {reinterpret_cast<std::byte*>(bias_.data()), (bias_.size() - kLineFloats) * sizeof(float)};
  }
  const std::optional<Statistics>& statistics() const { return statistics_; }

 private:
  /// What one phase of a part covers of the result, before pooling.
  Region result_of(const Part& part, int first_output, int outputs) const;
  void finish_phase(const Frame& frame, const Part& part, int phase, Region region, const Box& sums) const;
  void run_epilogue(const Dispatch& dispatch, const Region& region, const Box& sums, const Box& to) const;

  const Routines& simd_;
  std::vector<float> bias_;
  std::vector<float> slopes_;  ///< Like the bias, or empty.
  Activation activation_;
  Bytecode epilogue_;  ///< What follows the activation.
  std::vector<Upsampled> operands_;
  std::optional<Gate> gate_;  ///< Its second factor follows the operands, as an input of the epilogue.
  bool max_pool_;
  View output_;
  int channels_;
  int row_phases_;
  int column_phases_;
  std::optional<Statistics> statistics_;
};

}  // namespace impasto::cpu
