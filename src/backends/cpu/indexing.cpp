// Gathering, scattering and ranking.
#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "graph/ranking.h"

namespace impasto::cpu {
namespace {

/// The position that a row of indices names in a column.
Index position_at(const Box& indices, Index column, Index extent) {
  const Index at = column * indices.strides[2];
  return resolve_index(indices.type == DataType::Int32
                           ? reinterpret_cast<const std::int32_t*>(indices.data)[at]
                           : reinterpret_cast<const std::int64_t*>(indices.data)[at],
                       extent);
}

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
  void gather_row(const Box data, const Box indices, const Box to, Index columns) const {
    const auto offset = [&, extent = axis_extent_, stride = axis_stride_](Index column) {
      return column * data.strides[2] + position_at(indices, column, extent) * stride;
    };
    if (indices.strides[2] == 0) return copy_sheet(simd(), data.shifted(offset(0)), to, 1, columns);
    with_element_type(to.type, [&]<class T>(T) {
      for (Index column = 0; column < columns; ++column) {
        reinterpret_cast<T*>(to.data)[column * to.strides[2]] =
            data.type == to.type ? reinterpret_cast<const T*>(data.data)[offset(column)]
                                 : to_stored<T>(load_element<float>(data.data, data.type, offset(column)));
      }
    });
  }

  Index axis_extent_;
  Index axis_stride_;
  Traversal traversal_;
};

/// A task has some lines along the axis, and applies all their updates in order.
class ScatterKernel final : public CpuKernel {
 public:
  ScatterKernel(const Scatter& scatter, const Setup& setup)
      : CpuKernel(setup, "scatter"),
        scatter_(scatter),
        copying_({scatter.output, scatter.data}),
        lines_(first_of_each_line(scatter)),
        blocks_(lines_[0].shape, kTaskElements / scatter.updates.shape[scatter.axis],
                {1, 1, 4 * kLineFloats}) {}

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, copying_.blocks.count(), [&](Index item, float* /*workspace*/) {
      const Block block = copying_.blocks[item];
      copy_box(simd(), block.box(dispatch, copying_.views[1]), block.box(dispatch, copying_.views[0]),
               block.extents);
    });
    for_each(dispatch, blocks_.count(), [&](Index item, float* /*workspace*/) {
      const Block block = blocks_[item];
      for (Index row = 0; row < block.extents[0] * block.extents[1]; ++row) {
        const auto line = [&](int view) {
          return block.box(dispatch, lines_[view]).from(row / block.extents[1], row % block.extents[1], 0);
        };
        with_element_type(scatter_.output.type,
                          [&]<class T>(T) { update<T>(line(0), line(1), line(2), block.extents[2]); });
      }
    });
  }

 private:
  /// Of the output, the indices and the updates.
  static std::vector<View> first_of_each_line(const Scatter& scatter) {
    std::vector<View> views{scatter.output, scatter.indices, scatter.updates};
    for (View& view : views) {
      view.shape = scatter.updates.shape;
      view.shape[scatter.axis] = 1;
    }
    return merge_leading_axes(views, 0);
  }

  template <class T>
  static T combined(Op op, T a, T b) {
    using Wide = std::conditional_t<!std::is_integral_v<T>, double,
                                    std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;
    return convert<T>(apply_op(op, convert<Wide>(a), convert<Wide>(b)));
  }

  template <class T>
  void update(const Box& output, const Box& indices, const Box& updates, Index columns) const {
    const int axis = scatter_.axis;
    for (Index step = 0; step < scatter_.updates.shape[axis]; ++step) {
      const Box positions = indices.shifted(step * scatter_.indices.strides[axis]);
      const T* values = reinterpret_cast<const T*>(updates.data) + step * scatter_.updates.strides[axis];
      for (Index column = 0; column < columns; ++column) {
        const Index position = position_at(positions, column, scatter_.output.shape[axis]);
        T& target = reinterpret_cast<T*>(
            output.data)[position * scatter_.output.strides[axis] + column * output.strides[2]];
        const T value = values[column * updates.strides[2]];
        target = scatter_.combine ? combined(*scatter_.combine, target, value) : value;
      }
    }
  }

  Scatter scatter_;
  Traversal copying_;
  std::vector<View> lines_;
  Blocks blocks_;
};

class TopKernel final : public CpuKernel {
 public:
  TopKernel(const TopK& top, const Setup& setup)
      : CpuKernel(setup, "selection"),
        views_(merge_leading_axes({top.output, top.input}, 1)),
        largest_(top.largest),
        length_(top.input.shape.back()),
        blocks_(views_[1].shape, kTaskElements / 4, {1, 1, length_}) {
    reserve_workspace(length_ * Index{sizeof(Ranked) / sizeof(float)});
  }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, blocks_.count(), [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      for (Index row = 0; row < block.extents[0] * block.extents[1]; ++row) {
        const auto line = [&](int view) {
          return block.box(dispatch, views_[view]).from(row / block.extents[1], row % block.extents[1], 0);
        };
        rank_line(line(1), line(0), reinterpret_cast<Ranked*>(workspace));
      }
    });
  }

 private:
  void rank_line(const Box& from, const Box& to, Ranked* entries) const {
    with_element_type(from.type, [&]<class T>(T) {
      using Key = std::conditional_t<std::is_integral_v<T>, T, double>;
      for (Index i = 0; i < length_; ++i)
        entries[i] =
            ranked(convert<Key>(reinterpret_cast<const T*>(from.data)[i * from.strides[2]]), i, largest_);
    });
    const Index count = views_[0].shape.back();
    std::partial_sort(entries, entries + count, entries + length_);
    for (Index i = 0; i < count; ++i)
      reinterpret_cast<std::int64_t*>(to.data)[i * to.strides[2]] = entries[i].position;
  }

  std::vector<View> views_;  ///< The output, and the input.
  bool largest_;
  Index length_;
  Blocks blocks_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Gather& gather, const Setup& setup) {
  return std::make_unique<GatherKernel>(gather, setup);
}

std::unique_ptr<Kernel> compile(const Scatter& scatter, const Setup& setup) {
  return std::make_unique<ScatterKernel>(scatter, setup);
}

std::unique_ptr<Kernel> compile(const TopK& top, const Setup& setup) {
  return std::make_unique<TopKernel>(top, setup);
}

}  // namespace impasto::cpu
