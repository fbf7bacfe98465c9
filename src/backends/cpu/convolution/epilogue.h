// The epilogue of a convolution: gates, element-wise operations, sub-pixel phases, pooling, instance norm
// statistics and the store. It runs while a tile's accumulators are still in cache.
#pragma once

#include "backends/cpu/convolution/input_loader.h"
#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/norm_statistics.h"

namespace impasto::cpu {

/// A range of a tile's rows, for a range of the filter's outputs.
struct TilePart {
  const Tile& tile;
  int first_row = 0;
  int rows = 0;
  int first_output = 0;
  int outputs = 0;
};

/// The state of one run of a kernel, which all its tasks share.
struct RunContext {
  const Dispatch& dispatch;
  float* moments = nullptr;  ///< The shared scratch that `NormStatistics` lays out.
};

class Epilogue {
 public:
  Epilogue(const Microkernels& simd, const Convolution& conv, const Program& program, Index tiles_per_image);

  /// Describes `patch` as a microkernel's destination. The microkernel adds the bias, and applies any PReLU
  /// and clamp with which the epilogue starts.
  OutputTile output_tile(const TilePart& part, ImagePatch<float> patch) const {
    Activation activation = activation_;
    if (!slopes_.empty()) activation.slopes = slopes_.data() + part.first_output;
    return {patch, part.rows, part.tile.width(), part.outputs, bias_.data() + part.first_output, activation};
  }

  /// Returns the part's location in the output if the accumulators can be stored there and the epilogue can
  /// run in place. Otherwise returns `buffer`.
  ImagePatch<float> destination(const RunContext& context, const TilePart& part,
                                ImagePatch<float> buffer) const;

  /// Returns the part's location in the output if only pooling remains to be done. A kernel that pools into
  /// that location does not call `apply`.
  std::optional<ImagePatch<float>> pooled_destination(const RunContext& context, const TilePart& part) const;

  /// Adds the memory that the tile's epilogue reads and writes to the prefetcher.
  void add_prefetches(const Dispatch& dispatch, const Tile& tile, Prefetcher& prefetcher) const;

  /// Returns whether `apply` needs channels-last pixels, padded to whole vectors unless they are in place.
  bool needs_pixels() const { return max_pool_ || statistics_; }

  /// Runs the epilogue and stores the result. `acc` is [row, column, output], and may be overwritten. The
  /// parts of a tile must come from the top down. With a gate, a part must have all outputs of the filter.
  void apply(const RunContext& context, const TilePart& part, const Box& acc) const;

  PackedWeightSpan bias() {
    return {reinterpret_cast<std::byte*>(bias_.data()), (bias_.size() - kLineFloats) * sizeof(float)};
  }
  const std::optional<NormStatistics>& statistics() const { return statistics_; }

 private:
  /// Returns the region of the result, before pooling, that one phase of a part covers.
  ImageRegion result_of(const TilePart& part, int first_output, int outputs) const;
  void apply_to_phase(const RunContext& context, const TilePart& part, int phase, ImageRegion region,
                      const Box& acc) const;
  void run_bytecode(const Dispatch& dispatch, const ImageRegion& region, const Box& acc, const Box& to) const;

  const Microkernels& simd_;
  std::vector<float> bias_;
  std::vector<float> slopes_;  ///< The PReLU slopes, laid out like the bias, or empty if there is no PReLU.
  Activation activation_;
  Bytecode bytecode_;  ///< The operations that remain after the microkernel's activation.
  std::vector<Upsampled> operands_;
  std::optional<Gate> gate_;  ///< The gate, whose second factor is the bytecode input after the operands.
  bool max_pool_;
  View output_;
  int channels_;
  int row_phases_;
  int column_phases_;
  std::optional<NormStatistics> statistics_;
};

}  // namespace impasto::cpu
