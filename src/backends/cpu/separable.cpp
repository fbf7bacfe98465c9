// Resampling and pooling as separable filters: a vertical pass, and then a horizontal one.
#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

/// Owns the tables that a `SeparableTaps` points to.
struct TapTable {
  SeparableTaps::Kind kind = SeparableTaps::Kind::Tabulated;
  std::vector<SeparableTaps::Window> windows;
  Index dilation = 1;
  std::vector<std::int32_t> positions;
  std::vector<float> weights;

  bool is_tabulated() const { return kind == SeparableTaps::Kind::Tabulated; }

  SeparableTaps taps(Index first, Index count) const {
    return {kind, std::span(windows).subspan(first, count), dilation, positions.data(), weights.data()};
  }

  /// Returns the minimum and maximum input position of a window, which must have taps.
  std::pair<Index, Index> ends(const SeparableTaps::Window& window) const {
    if (!is_tabulated()) return {window.first, window.first + (window.count - 1) * dilation};
    const auto [low, high] = std::ranges::minmax(std::span(positions).subspan(window.first, window.count));
    return {low, high};
  }

  /// Returns the first input position that a range of outputs reads, and the length of the span that they
  /// read.
  std::pair<Index, Index> reach(Index first, Index count) const {
    Index lowest = std::numeric_limits<Index>::max();
    Index highest = -1;
    for (const SeparableTaps::Window& window : taps(first, count).windows) {
      if (window.count == 0) continue;
      const auto [low, high] = ends(window);
      lowest = std::min(lowest, low);
      highest = std::max(highest, high);
    }
    if (highest < 0) return {0, 1};
    return {lowest, highest - lowest + 1};
  }

  bool copies(Index output) const {
    const SeparableTaps::Window& window = windows[output];
    return window.count == 1 && (is_tabulated() ? weights[window.first] : window.mean_weight) == 1;
  }
};

TapTable tabulate(const Resample::Axis& axis) {
  TapTable table{.positions = axis.positions, .weights = axis.weights};
  for (Index first = 0; first < std::ssize(axis.positions); first += axis.taps)
    table.windows.push_back({first, axis.taps});
  return table;
}

TapTable tabulate(const Pool& pool, const Pool::Axis& axis, ImageAxis which) {
  const bool is_mean = pool.kind == Pool::Kind::Average;
  TapTable table{.kind = is_mean ? SeparableTaps::Kind::Mean : SeparableTaps::Kind::Max,
                 .dilation = axis.dilation};
  for (Index output = 0; output < pool.output.shape[which]; ++output) {
    const auto [first, count] = axis.within<Index>(output, 0, pool.input.shape[which]);
    table.windows.push_back({first, count, is_mean ? 1.0F / static_cast<float>(axis.counted(output)) : 1});
  }
  return table;
}

/// This kernel vectorises along the channels. An image that is planar or has few channels is filtered one
/// plane at a time, with a band of rows transposed to take the place of the channels.
class SeparableKernel final : public CpuKernel {
 public:
  SeparableKernel(const View& input, TapTable rows, TapTable columns, const View& output, const Setup& setup)
      : CpuKernel(setup, "separable"),
        planar_(input.shape[Channel] <= PlanarConvArgs::kMaxOutputs ||
                (input.strides[Column] == 1 && input.strides[Channel] != 1)),
        input_(as_images(input)),
        output_(as_images(output)),
        rows_(std::move(rows)),
        columns_(std::move(columns)),
        channels_(input_.shape.back()),
        input_columns_(input.shape[Column]),
        output_columns_(output.shape[Column]),
        blocks_(output_.shape,
                planar_ ? 1 : kTaskElements * output.count() / std::max(input.count(), output.count()),
                {planar_ ? kLineFloats : 1, output_columns_, channels_}) {
    // Rows are filtered whole, including any gaps between their pixels.
    const Index gaps = input.strides[Column] - channels_;
    in_place_ =
        input.type == DataType::Float32 && input_.strides.back() == 1 && gaps >= 0 && gaps < 4 * channels_;
    pixel_stride_ = in_place_ ? input.strides[Column] : channels_;
    line_ = (input_columns_ - 1) * pixel_stride_ + channels_;

    const Index band = blocks_.max_extents()[0];
    Index staged_rows = 0;
    for (Index row = 0; !in_place_ && row < output.shape[Row]; row += band) {
      staged_rows = std::max(staged_rows, rows_.reach(row, std::min(band, output.shape[Row] - row)).second);
    }
    staged_ = reserve_workspace(staged_rows * line_);
    lines_ = reserve_workspace((planar_ ? band : 1) * line_);
    transposed_ = reserve_workspace(planar_ ? input_columns_ * kLineFloats : 0);
    result_ = reserve_workspace(output_columns_ * (planar_ ? kLineFloats : channels_));
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      Block block = blocks_[item];
      const Box output = block.box(dispatch, output_);
      const Index first = std::exchange(block.origin[output_.rank() - 3], 0);
      const Index count = block.extents[0];
      const Rows<const float> input = fetch(block.box(dispatch, input_), first, count, workspace);
      if (planar_) return filter_band(input, first, count, output, workspace);
      for (Index row = 0; row < count; ++row)
        filter_row(input, first + row, output.from(row, 0, 0), workspace);
    });
  }

 private:
  /// In planar mode, views each plane as an image of one channel: [batch, channel, row, column, 1].
  View as_images(const View& view) const {
    if (!planar_) return view;
    View planes = permuted(view, {Batch, Channel, Row, Column});
    planes.shape.push_back(1);
    planes.strides.push_back(1);
    return planes;
  }

  /// Returns the input image, in place or staged. Only the rows that the given output rows read need be
  /// valid.
  Rows<const float> fetch(const Box& image, Index first, Index count, float* workspace) const {
    if (in_place_) return {image.floats(), image.strides[0]};
    const auto [top, rows] = rows_.reach(first, count);
    copy_box(simd(), image.from(top, 0, 0), Box::of(workspace + staged_, {line_, channels_, 1}),
             {rows, input_columns_, channels_});
    return {workspace + staged_ - top * line_, line_};
  }

  void filter_row(Rows<const float> input, Index row, const Box& output, float* workspace) const {
    const bool copies = rows_.copies(row);
    if (!copies) simd().filter_rows(input, rows_.taps(row, 1), {workspace + lines_}, line_);
    const float* line = copies ? input[rows_.ends(rows_.windows[row]).first] : workspace + lines_;
    const Box result = output.has_rows() ? output : Box::of(workspace + result_, {0, channels_, 1});
    simd().filter_rows({line, pixel_stride_}, columns_.taps(0, output_columns_), result.rows(), channels_);
    if (!output.has_rows()) copy_2d(simd(), result, output, output_columns_, channels_);
  }

  void filter_band(Rows<const float> input, Index first, Index count, const Box& output,
                   float* workspace) const {
    const Box transposed = Box::of(workspace + transposed_, {1, kLineFloats, 0});
    const Box result = Box::of(workspace + result_, {1, kLineFloats, 0});
    simd().filter_rows(input, rows_.taps(first, count), {workspace + lines_, line_}, line_);
    copy_box(simd(), Box::of(workspace + lines_, {line_, pixel_stride_, 0}), transposed,
             {count, input_columns_, 1});
    simd().filter_rows(transposed.rows(), columns_.taps(0, output_columns_), result.rows(), count);
    copy_box(simd(), result, output, {count, output_columns_, 1});
  }

  bool planar_;
  View input_;
  View output_;
  TapTable rows_;
  TapTable columns_;
  Index channels_;
  Index input_columns_;
  Index output_columns_;
  Blocks blocks_;
  bool in_place_ = false;
  Index pixel_stride_ = 0;  ///< The pixel stride of the image that `fetch` returns.
  Index line_ = 0;          ///< The number of floats in a row of the fetched image.
  // These members are offsets in a workspace.
  Index staged_ = 0;
  Index lines_ = 0;
  Index transposed_ = 0;
  Index result_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Pool& pool, const Setup& setup) {
  return std::make_unique<SeparableKernel>(pool.input, tabulate(pool, pool.rows, Row),
                                           tabulate(pool, pool.columns, Column), pool.output, setup);
}

std::unique_ptr<Kernel> compile(const Resample& resample, const Setup& setup) {
  return std::make_unique<SeparableKernel>(resample.input, tabulate(resample.rows),
                                           tabulate(resample.columns), resample.output, setup);
}

}  // namespace impasto::cpu
