// The base class and cost model of the convolution algorithms. Each task computes one tile of pixels for one
// slice of the panels.
#pragma once

#include "backends/cpu/convolution/epilogue.h"
#include "backends/cpu/convolution/weights.h"

namespace impasto::cpu {

/// A range of consecutive panels.
struct PanelSlice {
  int begin = 0;
  int end = 0;
};

/// The load is balanced if each thread has the same number of tasks, or at least this many.
constexpr Index kManyTasks = 6;

struct ConvTask {
  const RunContext& context;
  Tile tile;  ///< The tile to compute, which is never empty.
  PanelSlice slice;
  float* workspace = nullptr;
  std::optional<Tile> next;  ///< The tile that the thread is likely to take next, if it is a different one.
};

class TiledKernel : public CpuKernel {
 public:
  std::int64_t work_items() const final { return tiling_.count() * std::ssize(slices_); }
  void run(const Dispatch& dispatch) const final;
  std::vector<PackedWeightSpan> packed_weights() final { return {weights_.as_span(), epilogue_.bias()}; }

 protected:
  /// If `slices` is empty, the panels are sliced only as finely as load balancing needs.
  TiledKernel(const Convolution& conv, const Setup& setup, std::string name, const Tiling& tiling,
              std::vector<Panel> panels, std::vector<PanelSlice> slices = {});

  virtual void run_task(const ConvTask& task) const = 0;

  /// Returns a prefetcher for the outputs of the tile `stored_next` and the inputs of the next task. It is
  /// paced for a task with `k_size` multiply-adds per accumulator.
  Prefetcher plan_prefetches(const ConvTask& task, const std::optional<Tile>& stored_next,
                             double k_size) const;

  void pack(const Convolution& conv, const Packing& packing, const Setup& setup) {
    weights_ = PackedWeights(conv, panels_, packing, setup);
  }

  const PackedWeights& weights() const { return weights_; }
  const Tiling& tiling() const { return tiling_; }
  const std::vector<Panel>& panels() const { return panels_; }
  const InputLoader& loader() const { return loader_; }
  const Epilogue& epilogue() const { return epilogue_; }

  /// Returns the input region that the tile reads, including its halo.
  ImageRegion inputs_of(const Tile& tile, int first_channel, int channels) const {
    return {tile.image, tiling_.rows.inputs_for(tile.rows), tiling_.columns.inputs_for(tile.columns),
            first_channel, channels};
  }
  /// Returns a panel's view of a patch from `inputs_of`, with strides that lead from one window to the next.
  ImagePatch<const float> windows_in(ImagePatch<const float> patch, const Panel& panel) const {
    return {patch.at(panel.row_origin - tiling_.rows.origin, panel.column_origin - tiling_.columns.origin),
            patch.row_stride * tiling_.rows.stride, patch.column_stride * tiling_.columns.stride};
  }
  static TilePart whole(const Tile& tile, const Panel& panel) {
    return {tile, 0, tile.height(), panel.first_output, panel.outputs};
  }

 private:
  Tiling tiling_;
  std::vector<Panel> panels_;
  std::vector<PanelSlice> slices_;
  /// Whether consecutive tasks reuse the weights rather than the inputs. They reuse whichever is larger.
  bool weight_stationary_;

  PackedWeights weights_;
  InputLoader loader_;
  Epilogue epilogue_;
};

/// Appends a run, or extends the last one if they are contiguous, which saves the microkernel a loop.
inline void append_run(std::vector<InputRun>& runs, Index offset, Index length) {
  if (!runs.empty() && runs.back().offset + runs.back().length == offset) {
    runs.back().length += length;
  } else {
    runs.push_back({offset, length});
  }
}

/// A candidate implementation of a convolution.
struct Proposal {
  double cost = 0;  ///< The estimated time, in units of one vector multiply-add.
  std::function<std::unique_ptr<Kernel>(const Convolution&, const Setup&)> build;
  bool folds_upsampling = false;
};

struct ConvProblem {
  const Convolution& conv;
  const Machine& machine;
  Precision precision;
};

/// The 8 significant bits of bf16 would cause banding, so layers with at most 4 inputs or outputs, which read
/// or write a picture, do not use it.
inline bool allows_bfloat16(const ConvProblem& problem) {
  return problem.precision == Precision::Bf16 && problem.conv.output_channels() > 4 &&
         problem.conv.filter.extents().inputs > 4;
}

// Each algorithm appends its candidates for the problem, if it has any.
void propose_amx(const ConvProblem& problem, std::vector<Proposal>& proposals);
void propose_direct(const ConvProblem& problem, std::vector<Proposal>& proposals);
void propose_depthwise(const ConvProblem& problem, std::vector<Proposal>& proposals);
void propose_dot_product(const ConvProblem& problem, std::vector<Proposal>& proposals);
void propose_planar(const ConvProblem& problem, std::vector<Proposal>& proposals);
void propose_winograd(const ConvProblem& problem, std::vector<Proposal>& proposals);

/// The cost of staging one vector.
constexpr double kStagingCost = 4;
/// The extra cost of staging one vector between planar and channels-last layouts.
constexpr double kTransposingCost = 14;

/// Returns the cost of packing computed weights, which is paid in every run.
inline double repacking_cost(const Convolution& conv, double weights) {
  return conv.computed ? 8 * weights : 0;
}

/// The fraction of L2 that weights can occupy and stay resident while tiles stream through it.
constexpr double kResidentFraction = 0.65;

/// Returns the cost of loading the weights: from memory for the first tile, and from the last-level cache for
/// every other tile if they do not stay in L2.
double weight_traffic_cost(const Machine& machine, double bytes, Index tiles);

}  // namespace impasto::cpu
