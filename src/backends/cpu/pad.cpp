#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/segments.h"
#include "base/elements.h"

namespace impasto::cpu {
namespace {

class PadKernel final : public CpuKernel {
 public:
  PadKernel(const Pad& pad, const Setup& setup)
      : CpuKernel(setup, "pad"),
        input_(with_rank(permuted(pad.input, memory_order(pad.output)), 3)),
        output_(with_rank(permuted(pad.output, memory_order(pad.output)), 3)),
        before_(output_.rank() - pad.output.rank(), 0),
        border_(pad.border),
        blocks_(output_.shape, kTaskElements) {
    for (const int axis : memory_order(pad.output)) before_.push_back(pad.before[axis]);
    store_element(constant_.data(), output_.type, 0, pad.constant);
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* /*workspace*/) {
      const Block block = blocks_[item];
      Block source;
      bool outside = false;
      for (int axis = 0; axis + 3 < output_.rank(); ++axis) {
        source.origin[axis] = resolve_border(block.origin[axis] - before_[axis], input_.shape[axis], border_);
        outside = outside || source.origin[axis] < 0;
      }
      copy<0>(block, outside ? constant() : source.box(dispatch, input_), block.box(dispatch, output_), {});
    });
  }

 private:
  Box constant() const { return {const_cast<std::byte*>(constant_.data()), output_.type}; }

  /// Splits the block into segments along `kAxis` and the axes after it, and copies each.
  template <int kAxis>
  void copy(const Block& block, const Box& from, const Box& to, Extents extents) const {
    if constexpr (kAxis == 3) {
      copy_box(simd(), from, to, extents);
    } else {
      const int axis = output_.rank() - 3 + kAxis;
      const Range wanted{block.origin[axis] - before_[axis], block.extents[kAxis]};
      for_each_segment(wanted, input_.shape[axis], 1, border_, [&](const Segment& segment) {
        Box source =
            segment.is_constant() ? constant() : from.shifted(segment.sources.first * from.strides[kAxis]);
        source.strides[kAxis] *= segment.sources.step;
        extents[kAxis] = segment.places.count;
        copy<kAxis + 1>(block, source, to.shifted(segment.places.first * to.strides[kAxis]), extents);
      });
    }
  }

  View input_;
  View output_;
  Shape before_;
  Border border_;
  Blocks blocks_;
  alignas(double) std::array<std::byte, kLineFloats * sizeof(float)> constant_{};
};

}  // namespace

std::unique_ptr<Kernel> compile(const Pad& pad, const Setup& setup) {
  return std::make_unique<PadKernel>(pad, setup);
}

}  // namespace impasto::cpu
