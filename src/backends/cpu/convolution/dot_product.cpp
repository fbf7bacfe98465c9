// Convolution from many channels to a few, as dot products along the input channels. Unlike the planar
// algorithm it reads channels-last pixels without a transpose, and unlike the direct one it fills every lane.
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

/// Returns the input runs of one window, in the filter's order. The strides are those between taps.
std::vector<InputRun> window_runs(const ConvWeights::Extents& filter, Index row_stride, Index column_stride,
                                  bool joins_columns) {
  const int columns = joins_columns ? filter.columns : 1;
  std::vector<InputRun> runs;
  for (int row = 0; row < filter.rows; ++row) {
    for (int column = 0; column < filter.columns; column += columns) {
      runs.push_back({row * row_stride + column * column_stride, Index{columns} * filter.inputs});
    }
  }
  return runs;
}

/// Returns whether the taps of a filter row are contiguous, both in place and in a staged patch.
bool joins_columns(const Convolution& conv) {
  const bool dense = !is_read_in_place(conv) || conv.sources[0].view.strides[Column] == conv.input_channels();
  return dense && conv.columns.dilation == 1;
}

class DotProductKernel final : public TiledKernel {
 public:
  DotProductKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "dot product", tiles, std::move(split)),
        channels_(conv.input_channels()),
        k_size_(static_cast<double>(conv.filter.extents().per_output())),
        in_place_(is_read_in_place(conv)),
        row_stride_(Index{channels_} * tiles.patch_columns()),
        acc_row_stride_(round_up(tiles.width, kLineFloats)),
        acc_plane_stride_(acc_row_stride_ * tiles.height) {
    const ConvWeights::Extents& filter = conv.filter.extents();
    const Strides& source = conv.sources[0].view.strides;
    staged_runs_ = window_runs(filter, tiles.rows.dilation * row_stride_,
                               Index{tiles.columns.dilation} * channels_, joins_columns(conv));
    in_place_runs_ = window_runs(filter, conv.rows.dilation * source[Row],
                                 conv.columns.dilation * source[Column], joins_columns(conv));
    patch_ = reserve_workspace(row_stride_ * tiles.patch_rows());
    acc_ = reserve_workspace(acc_plane_stride_ * DotProductArgs::kMaxOutputs);
    pack(conv, packing(), setup);
  }

 private:
  Packing packing() const {
    const Index runs = std::ssize(staged_runs_);
    const Index length = staged_runs_[0].length;
    const Index padded = round_up(length, simd().lanes);
    return {.name = "dots " + std::to_string(length),
            .k_size = [=](const Panel&) { return runs * padded; },
            .arrange =
                [=](const Panel&, const float* taps, float* weights) {
                  for (Index run = 0; run < runs; ++run, weights += padded) {
                    std::fill(std::copy_n(taps + run * length, length, weights), weights + padded, 0.0F);
                  }
                },
            .interleave = simd().lanes};
  }

  void run_task(const ConvTask& task) const override {
    const auto& [context, tile, slice, workspace, next] = task;
    Prefetcher prefetcher = plan_prefetches(task, next, k_size_);
    const ImageRegion region = inputs_of(tile, 0, channels_);
    const ImagePatch<float> staged{workspace + patch_, row_stride_, channels_};
    ImagePatch<const float> patch = staged;
    if (in_place_) {
      patch = loader().fetch(context.dispatch, region, staged);
    } else {
      loader().stage(context.dispatch, region, Box::of(staged));
    }
    const Box planes = Box::of(workspace + acc_, {acc_row_stride_, 1, acc_plane_stride_});
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const TilePart part = whole(tile, panel);
      simd().convolve_dot_product({windows_in(patch, panel),
                                   patch.data == staged.data ? staged_runs_ : in_place_runs_,
                                   weights().floats_of(index), epilogue().output_tile(part, planes.patch()),
                                   acc_plane_stride_, &prefetcher});
      epilogue().apply(context, part, planes);
    }
  }

  int channels_;
  double k_size_;  ///< The multiply-adds per accumulator.
  bool in_place_;
  Index row_stride_;  ///< The row stride of a staged patch.
  Index acc_row_stride_;
  Index acc_plane_stride_;
  std::vector<InputRun> staged_runs_;
  std::vector<InputRun> in_place_runs_;
  Index patch_ = 0;  ///< The offset of the staged patch in a workspace.
  Index acc_ = 0;    ///< The offset of the accumulator buffer in a workspace.
};

double estimate_dot_product(const ConvProblem& problem, const Tiling& tiling,
                            const std::vector<Panel>& panels) {
  const Convolution& conv = problem.conv;
  const int lanes = problem.machine.simd.lanes;
  constexpr double kSummingCost = 4;
  const std::vector<InputRun> runs = window_runs(conv.filter.extents(), 0, 0, joins_columns(conv));
  const auto vectors = static_cast<double>(std::ssize(runs) * divide_up(runs[0].length, lanes));
  const double load = conv.input_channels() % lanes == 0 ? 1.5 : 2.5;
  double per_position = 0;
  for (const Panel& panel : panels)
    per_position += vectors * std::max(1.1 * panel.outputs, load) + kSummingCost * panel.outputs;
  const bool from_planes = conv.sources[0].view.strides[Channel] != 1;
  const double staging = is_read_in_place(conv) ? 0 : kStagingCost + (from_planes ? kTransposingCost : 0);
  return tiling.positions() * per_position + tiling.patch_pixels() * conv.input_channels() / lanes * staging;
}

}  // namespace

void propose_dot_product(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  const Convolution& conv = problem.conv;
  if (conv.output_channels() > PlanarConvArgs::kMaxOutputs || conv.groups > 1 || conv.max_pool || conv.norm)
    return;

  const std::vector<Panel> panels = split_into_panels(conv, 1, DotProductArgs::kMaxOutputs);
  Tiling tiling(conv);
  tiling.fit({.pixels = 1536,
              .max_width = 96,
              .column_multiple = 8,
              .patch_pixels = problem.machine.cache_bytes / 16 / conv.input_channels()});
  proposals.push_back(
      {estimate_dot_product(problem, tiling, panels), [=](const Convolution& chosen, const Setup& setup) {
         return std::make_unique<DotProductKernel>(chosen, setup, tiling, panels);
       }});
}

}  // namespace impasto::cpu
