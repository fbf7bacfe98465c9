// Padding and gathering.
#include <cstring>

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

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, blocks_.count(), [&](Index item, float* /*workspace*/) {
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

  /// Cuts the block along `kAxis` and those after it into segments, and copies each.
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

class GatherKernel final : public CpuKernel {
 public:
  GatherKernel(const Gather& gather, const Setup& setup)
      : CpuKernel(setup, "gather"),
        axis_extent_(gather.axis_extent),
        axis_stride_(gather.axis_stride),
        traversal_({gather.output, gather.data, gather.indices}) {}

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, traversal_.blocks.count(), [&](Index item, float* /*workspace*/) {
      const Block block = traversal_.blocks[item];
      const Box to = block.box(dispatch, traversal_.views[0]);
      const Box data = block.box(dispatch, traversal_.views[1]);
      const Box indices = block.box(dispatch, traversal_.views[2]);
      for (Index i = 0; i < block.extents[0]; ++i) {
        for (Index j = 0; j < block.extents[1]; ++j) {
          gather_row(data.from(i, j, 0), indices.from(i, j, 0), to.from(i, j, 0), block.extents[2]);
        }
      }
    });
  }

 private:
  Index offset(const Box& indices, Index column) const {
    const Index at = column * indices.strides[2];
    const Index index = indices.type == DataType::Int32
                            ? reinterpret_cast<const std::int32_t*>(indices.data)[at]
                            : reinterpret_cast<const std::int64_t*>(indices.data)[at];
    return std::clamp<Index>(index < 0 ? index + axis_extent_ : index, 0, axis_extent_ - 1) * axis_stride_;
  }

  void gather_row(const Box& data, const Box& indices, const Box& to, Index columns) const {
    if (indices.strides[2] == 0) return copy_sheet(simd(), data.shifted(offset(indices, 0)), to, 1, columns);
    with_element_type(to.type, [&]<class T>(T) {
      for (Index column = 0; column < columns; ++column) {
        const Index at = column * data.strides[2] + offset(indices, column);
        reinterpret_cast<T*>(to.data)[column * to.strides[2]] =
            data.type == to.type ? reinterpret_cast<const T*>(data.data)[at]
                                 : convert<T>(load_element<float>(data.data, data.type, at));
      }
    });
  }

  Index axis_extent_;
  Index axis_stride_;
  Traversal traversal_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Pad& pad, const Setup& setup) {
  return std::make_unique<PadKernel>(pad, setup);
}

std::unique_ptr<Kernel> compile(const Gather& gather, const Setup& setup) {
  return std::make_unique<GatherKernel>(gather, setup);
}

}  // namespace impasto::cpu
