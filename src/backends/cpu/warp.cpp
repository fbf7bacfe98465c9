#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "base/fail.h"

namespace impasto::cpu {
namespace {

/// Vectors lie along the channels if those are consecutive, and else along a row of the output.
class WarpKernel final : public CpuKernel {
 public:
  WarpKernel(const GridSample& warp, const Setup& setup)
      : CpuKernel(setup, "warp"),
        warp_(warp),
        channels_(warp.input.shape[Channel]),
        by_pixels_(warp.input.strides[Channel] == 1 && channels_ > PlanarProduct::kMaxOutputs),
        blocks_(Shape(warp.output.shape.begin(), warp.output.shape.end() - 1), kTaskElements / channels_,
                {1, 1, kLineFloats}) {
    const auto reach = [&](ImageAxis axis) {
      return warp.input.shape[axis] * std::abs(warp.input.strides[axis]);
    };
    if (!by_pixels_ && reach(Row) + reach(Column) > std::numeric_limits<std::int32_t>::max())
      fail("an image of shape {} is too large to warp", to_string(warp.input.shape));
    reserve_workspace(kRun * channels_ + kLineFloats);
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [images, rows, columns] = block.extents;
      for (Index row = 0; row < images * rows; ++row) {
        for (Index column = 0; column < columns; column += kRun) {
          const Extents first{block.origin[Batch] + row / rows, block.origin[Row] + row % rows,
                              block.origin[Column] + column};
          warp_run(dispatch, first, std::min(kRun, columns - column), workspace);
        }
      }
    });
  }

 private:
  static constexpr Index kRun = AxisTaps::kMaxPixels;

  /// The pixels of a row from `first` on, with the channels along the last axis or, if `planar`, the second.
  static Box pixels_of(const Dispatch& dispatch, const View& view, const Extents& first, bool planar) {
    const Strides& strides = view.strides;
    const Box pixels{dispatch.address(view), view.type, {strides[Batch], strides[Row], strides[Column]}};
    return {pixels.from(first[0], first[1], first[2]).data,
            view.type,
            {0, strides[planar ? Channel : Column], strides[planar ? Column : Channel]}};
  }

  void warp_run(const Dispatch& dispatch, const Extents& first, Index count, float* workspace) const {
    const View& input = warp_.input;
    WarpSource source;
    source.data = pixels_of(dispatch, input, {first[0], 0, 0}, false).data;
    source.is_half = input.type == DataType::Float16;
    source.row_stride = input.strides[Row];
    source.column_stride = input.strides[Column];
    source.channel_stride = input.strides[Channel];
    source.channels = channels_;
    alignas(64) float places[2][kRun] = {};
    copy_sheet(simd(), pixels_of(dispatch, warp_.grid, first, true), Box::of(places[0], {0, kRun, 1}), 2,
               count);
    simd().find_taps(warp_.columns, places[0], count, source.across);
    simd().find_taps(warp_.rows, places[1], count, source.down);

    const Box output = pixels_of(dispatch, warp_.output, first, !by_pixels_);
    const Index columns = by_pixels_ ? channels_ : count;
    const Box result = output.has_rows() ? output : Box::of(workspace, {0, columns, 1});
    (by_pixels_ ? simd().blend_pixels : simd().blend_planes)(source, count, result.rows());
    if (!output.has_rows()) copy_sheet(simd(), result, output, by_pixels_ ? count : channels_, columns);
  }

  GridSample warp_;
  Index channels_;
  bool by_pixels_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const GridSample& warp, const Setup& setup) {
  return std::make_unique<WarpKernel>(warp, setup);
}

}  // namespace impasto::cpu
