#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

/// The output and the input, with all axes but the last merged.
std::array<View, 2> merge_leading_axes(const Softmax& softmax) {
  const int last = softmax.input.rank() - 1;
  std::array views{sliced(softmax.output, last, 0, 1), sliced(softmax.input, last, 0, 1)};
  merge_axes(views);
  for (View& view : views) {
    const View& whole = &view == views.data() ? softmax.output : softmax.input;
    view.shape.push_back(whole.shape[last]);
    view.strides.push_back(whole.strides[last]);
    view = with_rank(view, 3);
  }
  return views;
}

/// Vectors lie along the axis of the softmax if that is long and consecutive, and else across it.
class SoftmaxKernel final : public CpuKernel {
 public:
  SoftmaxKernel(const Softmax& softmax, const Setup& setup)
      : CpuKernel(setup, "softmax"),
        views_(merge_leading_axes(softmax)),
        length_(softmax.input.shape.back()),
        along_(length_ >= 2 * kLineFloats && *(views_[1].strides.end() - 2) != 1),
        blocks_(views_[0].shape, kTaskElements / 2, {1, along_ ? 1 : kLineFloats, length_}) {
    reserve_workspace(round_up(blocks_.largest()[1], along_ ? 1 : kLineFloats) * length_);
  }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, blocks_.count(), [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      for (Index sheet = 0; sheet < block.extents[0]; ++sheet) {
        run_sheet(block.box(dispatch, views_[1]).from(sheet, 0, 0),
                  block.box(dispatch, views_[0]).from(sheet, 0, 0), block.extents[1], workspace);
      }
    });
  }

 private:
  void run_sheet(Box from, Box to, Index count, float* workspace) const {
    if (!along_) {
      std::swap(from.strides[1], from.strides[2]);
      std::swap(to.strides[1], to.strides[2]);
    }
    const Index rows = along_ ? count : length_;
    const Index columns = along_ ? length_ : count;
    const Box buffer = Box::of(workspace, {0, along_ ? columns : round_up(columns, kLineFloats), 1});
    if (!from.has_rows()) copy_sheet(simd(), from, buffer, rows, columns);
    const auto softmax = along_ ? simd().softmax_rows : simd().softmax_columns;
    softmax((from.has_rows() ? from : buffer).rows(), (to.has_rows() ? to : buffer).rows(), rows, columns);
    if (!to.has_rows()) copy_sheet(simd(), buffer, to, rows, columns);
  }

  std::array<View, 2> views_;
  Index length_;
  bool along_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Softmax& softmax, const Setup& setup) {
  return std::make_unique<SoftmaxKernel>(softmax, setup);
}

}  // namespace impasto::cpu
