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

class TiledKernel : public CpuKernel {
 public:
  std::int64_t work_items() const final { return tiling_.count() * std::ssize(slices_); }
  void run(const Dispatch& dispatch) const final;

 protected:
  /// Without `slices`, the panels are sliced only as far as the threads need more tasks.
  TiledKernel(const Convolution& conv, const Setup& setup, std::string name, const Tiling& tiling,
              std::vector<Panel> panels, std::vector<Slice> slices = {});

  /// The tile is not empty.
  virtual void run_task(const Frame& frame, const Tile& tile, Slice slice, float* workspace) const = 0;

  const Tiling& tiling() const { return tiling_; }
  const std::vector<Panel>& panels() const { return panels_; }
  const Reader& reader() const { return reader_; }
  const Finisher& finisher() const { return finisher_; }

  /// The inputs that the tile's windows cover.
  Region inputs_of(const Tile& tile, int first_channel, int channels) const {
    return {tile.image, tiling_.rows.inputs_for(tile.rows), tiling_.columns.inputs_for(tile.columns),
            first_channel, channels};
  }
  static Part whole(const Tile& tile, const Panel& panel) {
    return {tile, 0, tile.height(), panel.first_output, panel.outputs};
  }

 private:
  Tiling tiling_;
  std::vector<Panel> panels_;
  std::vector<Slice> slices_;
  bool keeps_weights_;  ///< From one task to the next, and not the inputs: whichever are larger.
  Reader reader_;
  Finisher finisher_;
};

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

// Each method appends what it has to offer.
void propose_direct(const Request& request, std::vector<Proposal>& proposals);
void propose_depthwise(const Request& request, std::vector<Proposal>& proposals);
void propose_planar(const Request& request, std::vector<Proposal>& proposals);
void propose_winograd(const Request& request, std::vector<Proposal>& proposals);

/// The cost of staging a vector.
constexpr double kStagingCost = 4;
/// What a change between planes and pixels adds to that.
constexpr double kTransposingCost = 5;

/// The cost of bringing weights to the core: from memory for the first tile, and for the others from the last
/// level of cache, if they do not fit the second.
double weight_traffic_cost(const Machine& machine, double bytes, Index tiles);

}  // namespace impasto::cpu
