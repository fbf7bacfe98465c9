#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "base/fail.h"

namespace impasto::cpu {
namespace {

/// This kernel vectorises along the channels if they are contiguous and more than a few, and otherwise along
/// an output row.
class GridSampleKernel final : public CpuKernel {
 public:
  GridSampleKernel(const GridSample& sample, const Setup& setup)
      : CpuKernel(setup, "grid sample"),
        sample_(sample),
        channels_(sample.input.shape[Channel]),
        by_pixels_(sample.input.strides[Channel] == 1 && channels_ > PlanarConvArgs::kMaxOutputs),
        blocks_(Shape(sample.output.shape.begin(), sample.output.shape.end() - 1), kTaskElements / channels_,
                {1, 1, kLineFloats}) {
    const auto reach = [&](ImageAxis axis) {
      return sample.input.shape[axis] * std::abs(sample.input.strides[axis]);
    };
    if (!by_pixels_ && reach(Row) + reach(Column) > std::numeric_limits<std::int32_t>::max())
      fail("an image of shape {} is too large for GridSample", to_string(sample.input.shape));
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
          sample_run(dispatch, first, std::min(kRun, columns - column), workspace);
        }
      }
    });
  }

 private:
  static constexpr Index kRun = GridSampleTaps::kMaxPixels;

  /// Returns the pixels of a row from `first` on, as [pixel, channel] or, if `planar`, as [channel, pixel].
  static Box pixels_of(const Dispatch& dispatch, const View& view, const Extents& first, bool planar) {
    const Strides& strides = view.strides;
    const Box pixels{dispatch.address(view), view.type, {strides[Batch], strides[Row], strides[Column]}};
    return {pixels.from(first[0], first[1], first[2]).data,
            view.type,
            {0, strides[planar ? Channel : Column], strides[planar ? Column : Channel]}};
  }

  void sample_run(const Dispatch& dispatch, const Extents& first, Index count, float* workspace) const {
    const View& input = sample_.input;
    GridSampleArgs source;
    source.data = pixels_of(dispatch, input, {first[0], 0, 0}, false).data;
    source.is_fp16 = input.type == DataType::Float16;
    source.row_stride = input.strides[Row];
    source.column_stride = input.strides[Column];
    source.channel_stride = input.strides[Channel];
    source.channels = channels_;
    alignas(64) float coordinates[2][kRun] = {};
    copy_2d(simd(), pixels_of(dispatch, sample_.grid, first, true), Box::of(coordinates[0], {0, kRun, 1}), 2,
            count);
    simd().find_taps(sample_.columns, coordinates[0], count, source.across);
    simd().find_taps(sample_.rows, coordinates[1], count, source.down);

    const Box output = pixels_of(dispatch, sample_.output, first, !by_pixels_);
    const Index columns = by_pixels_ ? channels_ : count;
    const Box result = output.has_rows() ? output : Box::of(workspace, {0, columns, 1});
    (by_pixels_ ? simd().interpolate_pixels : simd().interpolate_planes)(source, count, result.rows());
    if (!output.has_rows()) copy_2d(simd(), result, output, by_pixels_ ? count : channels_, columns);
  }

  GridSample sample_;
  Index channels_;
  bool by_pixels_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const GridSample& sample, const Setup& setup) {
  return std::make_unique<GridSampleKernel>(sample, setup);
}

}  // namespace impasto::cpu
