// Convolutions from pixels of many channels to a picture. They read those pixels where they lie, which the
// planar method would have to transpose, and fill every lane, which the direct method would not.
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

/// The inputs of a window, in the order of the filter. The strides lead from one tap to the next.
std::vector<Run> window_runs(const ConvWeights::Extents& filter, Index row_stride, Index column_stride,
                             bool joins_columns) {
  const int columns = joins_columns ? filter.columns : 1;
  std::vector<Run> runs;
  for (int row = 0; row < filter.rows; ++row) {
    for (int column = 0; column < filter.columns; column += columns) {
      runs.push_back({row * row_stride + column * column_stride, Index{columns} * filter.inputs});
    }
  }
  return runs;
}

/// Whether the taps of a window's row follow each other, wherever they are read.
bool joins_columns(const Convolution& conv) {
  const bool dense = !is_read_in_place(conv) || conv.sources[0].view.strides[Column] == conv.input_channels();
  return dense && conv.columns.dilation == 1;
}

class DotsKernel final : public TiledKernel {
 public:
  DotsKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "dots", tiles, std::move(split)),
        channels_(conv.input_channels()),
        depth_(static_cast<double>(conv.filter.extents().per_output())),
        in_place_(is_read_in_place(conv)),
        row_stride_(Index{channels_} * tiles.patch_columns()),
        sums_row_stride_(round_up(tiles.width, kLineFloats)),
        sums_plane_stride_(sums_row_stride_ * tiles.height) {
    const ConvWeights::Extents& filter = conv.filter.extents();
    const Strides& source = conv.sources[0].view.strides;
    staged_runs_ = window_runs(filter, tiles.rows.dilation * row_stride_,
                               Index{tiles.columns.dilation} * channels_, joins_columns(conv));
    in_place_runs_ = window_runs(filter, conv.rows.dilation * source[Row],
                                 conv.columns.dilation * source[Column], joins_columns(conv));
    patch_ = reserve_workspace(row_stride_ * tiles.patch_rows());
    sums_ = reserve_workspace(sums_plane_stride_ * DotProducts::kMaxOutputs);
    pack(conv, packing(), setup);
  }

 private:
  Packing packing() const {
    const Index runs = std::ssize(staged_runs_);
    const Index length = staged_runs_[0].length;
    const Index padded = round_up(length, simd().lanes);
    return {.name = "dots " + std::to_string(length),
            .depth = [=](const Panel&) { return runs * padded; },
            .arrange =
                [=](const Panel&, const float* taps, float* weights) {
                  for (Index run = 0; run < runs; ++run, weights += padded) {
                    std::fill(std::copy_n(taps + run * length, length, weights), weights + padded, 0.0F);
                  }
                },
            .interleave = simd().lanes};
  }

  void run_task(const Task& task) const override {
    const auto& [frame, tile, slice, workspace, next] = task;
    Lookahead lookahead = look_ahead(task, next, depth_);
    const Region region = inputs_of(tile, 0, channels_);
    const Patch<float> staged{workspace + patch_, row_stride_, channels_};
    Patch<const float> patch = staged;
    if (in_place_) {
      patch = reader().fetch(frame.dispatch, region, staged);
    } else {
      reader().stage(frame.dispatch, region, Box::of(staged));
    }
    const Box planes = Box::of(workspace + sums_, {sums_row_stride_, 1, sums_plane_stride_});
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const Part part = whole(tile, panel);
      simd().multiply_dots({windows_in(patch, panel),
                            patch.data == staged.data ? staged_runs_ : in_place_runs_,
                            weights().floats_of(index), finisher().sums(part, planes.patch()),
                            sums_plane_stride_, &lookahead});
      finisher().finish(frame, part, planes);
    }
  }

  int channels_;
  double depth_;  ///< The multiplications for each sum.
  bool in_place_;
  Index row_stride_;  ///< Of a staged patch.
  Index sums_row_stride_;
  Index sums_plane_stride_;
  std::vector<Run> staged_runs_;
  std::vector<Run> in_place_runs_;
  Index patch_ = 0;  ///< Offset in a workspace.
  Index sums_ = 0;   ///< Likewise.
};

double estimate_dots(const Request& request, const Tiling& tiling, const std::vector<Panel>& panels) {
  const Convolution& conv = request.conv;
  const int lanes = request.machine.simd.lanes;
  constexpr double kSummingCost = 4;
  const std::vector<Run> runs = window_runs(conv.filter.extents(), 0, 0, joins_columns(conv));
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

void propose_dots(const Request& request, std::vector<Proposal>& proposals) {
  const Convolution& conv = request.conv;
  if (conv.output_channels() > PlanarProduct::kMaxOutputs || conv.groups > 1 || conv.max_pool || conv.norm)
    return;

  const std::vector<Panel> panels = split_into_panels(conv, 1, DotProducts::kMaxOutputs);
  Tiling tiling(conv);
  tiling.fit({.pixels = 1536,
              .widest = 96,
              .column_multiple = 8,
              .patch_pixels = request.machine.cache_bytes / 16 / conv.input_channels()});
  proposals.push_back(
      {estimate_dots(request, tiling, panels), [=](const Convolution& chosen, const Setup& setup) {
         return std::make_unique<DotsKernel>(chosen, setup, tiling, panels);
       }});
}

}  // namespace impasto::cpu
