// Softmax and layer norm, which both normalise each line along the last axis.
#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

/// This kernel vectorises along the lines if they are long and contiguous, and otherwise across them.
template <class Function>
class LineKernel final : public CpuKernel {
 public:
  LineKernel(const Function& function, std::string name, const Setup& setup)
      : CpuKernel(setup, std::move(name)),
        function_(function),
        views_(merge_leading_axes({function.output, function.input}, 1)),
        length_(function.input.shape.back()),
        along_(length_ >= 2 * kLineFloats &&
               (*(views_[1].strides.end() - 2) != 1 || *(views_[1].shape.end() - 2) == 1)),
        blocks_(views_[0].shape, kTaskElements / 2, {1, along_ ? 1 : kLineFloats, length_}) {
    reserve_workspace(round_up(blocks_.max_extents()[1], along_ ? 1 : kLineFloats) * length_);
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      for (Index slice = 0; slice < block.extents[0]; ++slice) {
        run_2d(dispatch, block.box(dispatch, views_[1]).from(slice, 0, 0),
               block.box(dispatch, views_[0]).from(slice, 0, 0), block.extents[1], workspace);
      }
    });
  }

 private:
  void apply(const Softmax& /*softmax*/, const Dispatch& /*dispatch*/, Rows<float> from, Rows<float> to,
             Index rows, Index columns) const {
    (along_ ? simd().softmax_rows : simd().softmax_columns)(from, to, rows, columns);
  }

  void apply(const LayerNorm& norm, const Dispatch& dispatch, Rows<float> from, Rows<float> to, Index rows,
             Index columns) const {
    const auto row = [&](const std::optional<View>& view) {
      return view ? dispatch.address<float>(*view) : nullptr;
    };
    (along_ ? simd().normalize_rows : simd().normalize_columns)(
        {norm.centers, norm.epsilon, row(norm.gain), row(norm.bias), norm.keeps_mean}, from, to, rows,
        columns);
  }

  void run_2d(const Dispatch& dispatch, Box from, Box to, Index count, float* workspace) const {
    if (!along_) {
      std::swap(from.strides[1], from.strides[2]);
      std::swap(to.strides[1], to.strides[2]);
    }
    const Index rows = along_ ? count : length_;
    const Index columns = along_ ? length_ : count;
    const Box buffer = Box::of(workspace, {0, along_ ? columns : round_up(columns, kLineFloats), 1});
    if (!from.has_rows()) copy_2d(simd(), from, buffer, rows, columns);
    apply(function_, dispatch, (from.has_rows() ? from : buffer).rows(), (to.has_rows() ? to : buffer).rows(),
          rows, columns);
    if (!to.has_rows()) copy_2d(simd(), buffer, to, rows, columns);
  }

  Function function_;
  std::vector<View> views_;
  Index length_;
  bool along_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Softmax& softmax, const Setup& setup) {
  return std::make_unique<LineKernel<Softmax>>(softmax, "softmax", setup);
}

std::unique_ptr<Kernel> compile(const LayerNorm& norm, const Setup& setup) {
  return std::make_unique<LineKernel<LayerNorm>>(norm, "norm", setup);
}

}  // namespace impasto::cpu
