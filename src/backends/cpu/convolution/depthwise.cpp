// Depthwise convolution, vectorised along the channels.
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

constexpr int kPanelChannels = 512;

bool needs_staging(const Convolution& conv) {
  return !is_indexable(conv.sources[0]) || conv.sources[0].is_transformed();
}

class DepthwiseKernel final : public TiledKernel {
 public:
  DepthwiseKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "depthwise", tiles, std::move(split)),
        stages_(needs_staging(conv)),
        pixel_stride_(round_up(panels()[0].outputs, simd().lanes)),
        offsets_(reserve_workspace(offset_floats(tiles.patch_rows(), tiles.patch_columns()))),
        patch_(reserve_workspace(stages_ ? pixel_stride_ * tiles.patch_columns() * tiles.patch_rows() : 0)),
        acc_(reserve_workspace(pixel_stride_ * tiles.height * tiles.width)) {
    pack(conv, plain_packing(conv.filter, simd().lanes), setup);
  }

 private:
  void run_task(const ConvTask& task) const override {
    const auto& [context, tile, slice, workspace, next] = task;
    const TileAxis& rows = tiling().rows;
    const TileAxis& columns = tiling().columns;
    auto* offsets = reinterpret_cast<Index*>(workspace + offsets_);
    Prefetcher prefetcher = plan_prefetches(task, next, 1);
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const TilePart part = whole(tile, panel);
      const ImageRegion region = inputs_of(tile, panel.first_input, panel.outputs);
      IndirectPatch patch = stages_
                                ? loader().index_staged(context.dispatch, region, offsets, workspace + patch_)
                                : loader().index(context.dispatch, region, offsets, nullptr);
      patch.rows += panel.row_origin - rows.origin;
      patch.columns += panel.column_origin - columns.origin;
      const ImagePatch<float> acc = epilogue().destination(
          context, part, {workspace + acc_, pixel_stride_ * tile.width(), pixel_stride_});
      simd().convolve_depthwise({patch,
                                 {rows.taps, rows.stride, rows.dilation},
                                 {columns.taps, columns.stride, columns.dilation},
                                 weights().floats_of(index),
                                 epilogue().output_tile(part, acc),
                                 &prefetcher});
      epilogue().apply(context, part, Box::of(acc));
    }
  }

  bool stages_;
  Index pixel_stride_;  ///< The pixel stride of the accumulator buffer.
  // These members are offsets in a workspace.
  Index offsets_;  ///< Locates the tables of an `IndirectPatch`.
  Index patch_;
  Index acc_;
};

std::vector<Panel> split_channels(const Convolution& conv) {
  const int channels = conv.groups;
  const int width = static_cast<int>(balanced_block_size(channels, kPanelChannels, kLineFloats));
  std::vector<Panel> panels;
  for (const int row_origin : conv.rows.origins) {
    for (const int column_origin : conv.columns.origins) {
      const int phase_start = panels.empty() ? 0 : panels.back().first_output + panels.back().outputs;
      for (int first = 0; first < channels; first += width) {
        panels.push_back(
            {phase_start + first, std::min(width, channels - first), first, row_origin, column_origin});
      }
    }
  }
  return panels;
}

}  // namespace

void propose_depthwise(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  const Convolution& conv = problem.conv;
  if (conv.groups == 1 || conv.groups != conv.input_channels() || conv.groups != conv.filter_channels())
    return;

  const std::vector<Panel> panels = split_channels(conv);
  const int width = round_up(panels[0].outputs, kLineFloats);
  Tiling tiling(conv);
  tiling.fit({static_cast<int>(kTaskElements) / width, 48, conv.max_pool ? 2 : 1, 8,
              problem.machine.cache_bytes / 16 / width});

  const double vectors = divide_up(conv.groups, problem.machine.simd.lanes) * conv.phases();
  const double staging = needs_staging(conv) ? tiling.patch_pixels() * kStagingCost : 0;
  const double cost =
      vectors * (tiling.positions() * static_cast<double>(conv.filter.extents().per_output() + 4) + staging);
  proposals.push_back({cost, [=](const Convolution& chosen, const Setup& setup) {
                         return std::make_unique<DepthwiseKernel>(chosen, setup, tiling, panels);
                       }});
}

}  // namespace impasto::cpu
