// What the methods of convolution share. Each task takes one tile through one slice of the panels.
#pragma once

#include "backends/cpu/convolution/finisher.h"
#include "backends/cpu/convolution/weights.h"

namespace impasto::cpu {

/// Consecutive panels.
struct Slice {
  int begin = 0;
  int end = 0;
};

/// Threads finish together if each has the same number of tasks, or at least this many.
constexpr Index kManyTasks = 6;

struct Task {
  const Frame& frame;
  Tile tile;  ///< Not empty.
  Slice slice;
  float* workspace = nullptr;
  std::optional<Tile> next;  ///< The tile that the thread is likely to take next, if it is another.
};

class TiledKernel : public CpuKernel {
 public:
  std::int64_t work_items() const final { return tiling_.count() * std::ssize(slices_); }
  void run(const Dispatch& dispatch) const final;
  std::vector<PackedWeightSpan> packed_weights() final { return {weights_.numbers(), finisher_.bias()}; }

 protected:
  /// Without `slices`, the panels are sliced only as far as the threads need more tasks.
  TiledKernel(const Convolution& conv, const Setup& setup, std::string name, const Tiling& tiling,
              std::vector<Panel> panels, std::vector<Slice> slices = {});

  virtual void run_task(const Task& task) const = 0;

  /// What a task of `depth` products for each sum should prefetch: the outputs of the tile that is
  /// `stored_next`, and the inputs of the next task.
  Lookahead look_ahead(const Task& task, const std::optional<Tile>& stored_next, double depth) const;

  void pack(const Convolution& conv, const Packing& packing, const Setup& setup) {
    weights_ = PackedWeights(conv, panels_, packing, setup);
  }

  const PackedWeights& weights() const { return weights_; }
  const Tiling& tiling() const { return tiling_; }
  const std::vector<Panel>& panels() const { return panels_; }
  const Reader& reader() const { return reader_; }
  const Finisher& finisher() const { return finisher_; }

  /// The inputs that the tile's windows cover.
  Region inputs_of(const Tile& tile, int first_channel, int channels) const {
    return {tile.image, tiling_.rows.inputs_for(tile.rows), tiling_.columns.inputs_for(tile.columns),
            first_channel, channels};
  }
  /// The windows of a panel in such inputs: the strides lead from one to the next.
  Patch<const float> windows_in(Patch<const float> patch, const Panel& panel) const {
    return {patch.at(panel.row_origin - tiling_.rows.origin, panel.column_origin - tiling_.columns.origin),
            patch.row_stride * tiling_.rows.stride, patch.column_stride * tiling_.columns.stride};
  }
  static Part whole(const Tile& tile, const Panel& panel) {
    return {tile, 0, tile.height(), panel.first_output, panel.outputs};
  }

 private:
  Tiling tiling_;
  std::vector<Panel> panels_;
  std::vector<Slice> slices_;
  bool keeps_weights_;  ///< From one task to the next, and not the inputs: whichever are larger.

  PackedWeights weights_;
  Reader reader_;
  Finisher finisher_;
};

/// Lengthens the last run if the new one follows it, which spares the product a loop.
inline void append_run(std::vector<Run>& runs, Index offset, Index length) {
  if (!runs.empty() && runs.back().offset + runs.back().length == offset) {
    runs.back().length += length;
  } else {
    runs.push_back({offset, length});
  }
}

/// A way to run a convolution.
struct Proposal {
  double cost = 0;  ///< Roughly, in the times of one multiply-add of vectors.
  std::function<std::unique_ptr<Kernel>(const Convolution&, const Setup&)> build;
  bool folds_upsampling = false;
};

struct Request {
  const Convolution& conv;
  const Machine& machine;
  Precision precision;
};

/// Eight significant bits would band a picture, so the layers that read or write one keep all theirs.
inline bool allows_bfloat16(const Request& request) {
  return request.precision == Precision::Bf16 && request.conv.output_channels() > 4 &&
         request.conv.filter.extents().inputs > 4;
}

// Each method appends what it has to offer.
void propose_amx(const Request& request, std::vector<Proposal>& proposals);
void propose_direct(const Request& request, std::vector<Proposal>& proposals);
void propose_depthwise(const Request& request, std::vector<Proposal>& proposals);
void propose_dots(const Request& request, std::vector<Proposal>& proposals);
void propose_planar(const Request& request, std::vector<Proposal>& proposals);
void propose_winograd(const Request& request, std::vector<Proposal>& proposals);

/// The cost of staging a vector.
constexpr double kStagingCost = 4;
/// What a change between planes and pixels adds to that.
constexpr double kTransposingCost = 14;

/// What a weight costs that is packed in every run.
inline double repacking_cost(const Convolution& conv, double weights) {
  return conv.computed ? 8 * weights : 0;
}

/// The share of the second-level cache that weights can keep while tiles pass through it.
constexpr double kResidentShare = 0.65;

/// The cost of bringing weights to the core: from memory for the first tile, and for the others from the last
/// level of cache, if they do not fit the second.
double weight_traffic_cost(const Machine& machine, double bytes, Index tiles);

}  // namespace impasto::cpu
