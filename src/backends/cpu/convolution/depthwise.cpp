// Convolutions with one filter for each channel, in vectors of channels.
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

constexpr int kPanelChannels = 128;

class DepthwiseKernel final : public TiledKernel {
 public:
  DepthwiseKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "depthwise", tiles, std::move(split)),
        pixel_stride_(round_up(panels()[0].outputs, simd().lanes)),
        row_stride_(pixel_stride_ * tiles.patch_columns()) {
    const TileAxis& columns = tiles.columns;
    const bool slides =
        (columns.taps == 3 || columns.taps == 5) && columns.stride <= 2 && columns.dilation == 1;
    taps_ = slides ? columns.taps : 1;
    const Strides& source = conv.sources[0].view.strides;
    for (int row = 0; row < conv.rows.taps; ++row) {
      for (int column = 0; column < columns.taps; column += taps_) {
        staged_offsets_.push_back(row * tiles.rows.dilation * row_stride_ +
                                  column * columns.dilation * pixel_stride_);
        in_place_offsets_.push_back(row * conv.rows.dilation * source[Row] +
                                    column * conv.columns.dilation * source[Column]);
      }
    }
    patch_ = reserve_workspace(row_stride_ * tiles.patch_rows());
    sums_ = reserve_workspace(pixel_stride_ * tiles.height * tiles.width);
    weights_ = PackedWeights(conv.filter, panels(), plain_packing(conv.filter, simd().lanes), setup);
  }

 private:
  void run_task(const Frame& frame, const Tile& tile, Slice slice, float* workspace) const override {
    const TileAxis& rows = tiling().rows;
    const TileAxis& columns = tiling().columns;
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const Part part = whole(tile, panel);
      const Patch<const float> patch =
          reader().fetch(frame.dispatch, inputs_of(tile, panel.first_input, panel.outputs),
                         {workspace + patch_, row_stride_, pixel_stride_});
      const Patch<float> sums =
          finisher().place(frame, part, {workspace + sums_, pixel_stride_ * tile.width(), pixel_stride_});
      simd().convolve_depthwise(
          {{patch.at(panel.row_origin - rows.origin, panel.column_origin - columns.origin),
            patch.row_stride * rows.stride, patch.column_stride * columns.stride},
           patch.data == workspace + patch_ ? staged_offsets_ : in_place_offsets_,
           taps_,
           taps_ > 1 ? columns.stride : 1,
           weights_.floats_of(index),
           finisher().sums(part, sums)});
      finisher().finish(frame, part, Box::of(sums));
    }
  }

  Index pixel_stride_;  ///< Of a staged patch, and of buffered sums.
  Index row_stride_;
  int taps_ = 1;  ///< See `Depthwise`.
  std::vector<Index> staged_offsets_;
  std::vector<Index> in_place_offsets_;
  Index patch_ = 0;  ///< Offset in a workspace.
  Index sums_ = 0;   ///< Likewise.
  PackedWeights weights_;
};

std::vector<Panel> split_channels(const Convolution& conv) {
  const int channels = conv.groups;
  const int width = static_cast<int>(even_piece(channels, kPanelChannels, kLineFloats));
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

void propose_depthwise(const Request& request, std::vector<Proposal>& proposals) {
  const Convolution& conv = request.conv;
  if (conv.groups == 1 || conv.groups != conv.input_channels() || conv.groups != conv.output_channels())
    return;

  const std::vector<Panel> panels = split_channels(conv);
  const int width = round_up(panels[0].outputs, kLineFloats);
  Tiling tiling(conv);
  tiling.fit({static_cast<int>(kTaskElements) / width, 48, conv.max_pool ? 2 : 1, 8,
              request.machine.cache_bytes / 16 / width});

  const double vectors = divide_up(conv.groups, request.machine.simd.lanes) * conv.phases();
  const double staging = is_read_in_place(conv) ? 0 : tiling.patch_pixels() * kStagingCost;
  const double cost =
      vectors * (tiling.positions() * static_cast<double>(conv.filter.extents().per_output() + 4) + staging);
  proposals.push_back({cost, [=](const Convolution& chosen, const Setup& setup) {
                         return std::make_unique<DepthwiseKernel>(chosen, setup, tiling, panels);
                       }});
}

}  // namespace impasto::cpu
