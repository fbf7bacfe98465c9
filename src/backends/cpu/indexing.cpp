// The primitives that consume or produce indices: `Gather`, `OneHot`, `Scatter` and `TopK`.
#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "graph/ranking.h"

namespace impasto::cpu {
namespace {

/// Calls `function` with a typed pointer to the indices, which are int32 or int64.
template <class Function>
auto with_indices(const Box& indices, const Function& function) {
  return indices.type == DataType::Int32 ? function(reinterpret_cast<const std::int32_t*>(indices.data))
                                         : function(reinterpret_cast<const std::int64_t*>(indices.data));
}

/// Reads the index in one column of a row of indices, and resolves it to a position below `extent`.
Index position_at(const Box& indices, Index column, Index extent) {
  return with_indices(indices,
                      [&](auto* row) { return resolve_index(row[column * indices.strides[2]], extent); });
}

class GatherKernel final : public CpuKernel {
 public:
  GatherKernel(const Gather& gather, const Setup& setup)
      : CpuKernel(setup, "gather"),
        axis_extent_(gather.axis_extent),
        axis_stride_(gather.axis_stride),
        traversal_({gather.output, gather.data, gather.indices}) {
    const Index row_floats = traversal_.blocks.max_extents()[2] * Index{sizeof(Index) / sizeof(float)};
    reserve_workspace(row_floats);
    picked_ = reserve_workspace(row_floats);
  }

  std::int64_t work_items() const override { return traversal_.blocks.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = traversal_.blocks[item];
      const Box to = block.box(dispatch, traversal_.views[0]);
      const Box data = block.box(dispatch, traversal_.views[1]);
      const Box indices = block.box(dispatch, traversal_.views[2]);
      for (Index i = 0; i < block.extents[0]; ++i) {
        gather_2d(data.from(i, 0, 0), indices.from(i, 0, 0), to.from(i, 0, 0), block.extents[1],
                  {reinterpret_cast<Index*>(workspace), static_cast<std::size_t>(block.extents[2])},
                  {reinterpret_cast<std::byte*>(workspace + picked_), to.type, {0, 0, 1}});
      }
    });
  }

 private:
  /// Gathers a 2D slice. `offsets` has room for one row, and is reused by rows that have the same indices. A
  /// long row that is written with non-temporal stores is first gathered in `picked`.
  void gather_2d(const Box& data, const Box& indices, const Box& to, Index rows, std::span<Index> offsets,
                 const Box& picked) const {
    const bool streams =
        to.streams && to.strides[2] == 1 && offsets.size() * size_of(to.type) >= 4 * kLineBytes;
    for (Index row = 0; row < rows; ++row) {
      const Box from = data.from(0, row, 0);
      const Box row_indices = indices.from(0, row, 0);
      if (indices.strides[2] == 0) {
        copy_2d(simd(), from.shifted(position_at(row_indices, 0, axis_extent_) * axis_stride_),
                to.from(0, row, 0), 1, std::ssize(offsets));
        continue;
      }
      for (Index column = 0; (row == 0 || indices.strides[1] != 0) && column < std::ssize(offsets); ++column)
        offsets[column] =
            column * data.strides[2] + position_at(row_indices, column, axis_extent_) * axis_stride_;
      // The hardware prefetcher cannot predict random reads within a row.
      if (axis_stride_ == 1 && axis_extent_ <= std::ssize(offsets))
        prefetch(from.from(0, 2, 0).data, axis_extent_ * static_cast<Index>(size_of(from.type)));
      pick(from, offsets, streams ? picked : to.from(0, row, 0));
      if (streams) copy_2d(simd(), picked, to.from(0, row, 0), 1, std::ssize(offsets));
    }
  }

  static void pick(const Box from, std::span<const Index> offsets, const Box to) {
    with_element_type(to.type, [&]<class T>(T) {
      T* place = reinterpret_cast<T*>(to.data);
      const auto store_each = [&](auto value_at) {
#pragma GCC unroll 4
        for (const Index offset : offsets) *std::exchange(place, place + to.strides[2]) = value_at(offset);
      };
      if (from.type == to.type)
        return store_each([&](Index at) { return reinterpret_cast<const T*>(from.data)[at]; });
      store_each([&](Index at) { return to_stored<T>(load_element<float>(from.data, from.type, at)); });
    });
  }

  Index axis_extent_;
  Index axis_stride_;
  Traversal traversal_;
  Index picked_ = 0;  ///< The offset of the gathered row in a workspace, where it follows the offsets.
};

/// Each task fills a block with the off value in cache, sets the on values, and copies it to the output.
class OneHotKernel final : public CpuKernel {
 public:
  OneHotKernel(const OneHot& hot, const Setup& setup)
      : CpuKernel(setup, "one-hot"),
        hot_(hot),
        blocks_(hot.output.shape, kTaskElements, {1, 2 * kLineFloats, 16 * kLineFloats}) {
    const auto [slices, classes, columns] = blocks_.max_extents();
    reserve_workspace(2 * slices * classes * columns);
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [slices, classes, columns] = block.extents;
      const Box buffer{
          reinterpret_cast<std::byte*>(workspace), hot_.output.type, {classes * columns, columns, 1}};
      const Box off{dispatch.address(hot_.values), buffer.type};
      copy_2d(simd(), off, buffer, 1, slices * classes * columns);
      with_element_type(buffer.type, [&]<class T>(T) {
        mark(block, block.box(dispatch, hot_.indices),
             dispatch.address<T>(hot_.values)[hot_.values.strides[0]], reinterpret_cast<T*>(workspace));
      });
      copy_box(simd(), buffer, block.box(dispatch, hot_.output), block.extents);
    });
  }

 private:
  template <class T>
  void mark(const Block block, const Box indices, T on, T* buffer) const {
    with_indices(indices, [&, wrap = hot_.wrap](auto* first) {
      const auto [slices, classes, columns] = block.extents;
      for (Index slice = 0; slice < slices; ++slice) {
        for (Index column = 0; column < columns; ++column) {
          const Index class_index =
              OneHot::class_of(first[slice * indices.strides[0] + column * indices.strides[2]], wrap);
          if (class_index >= block.origin[1] && class_index < block.origin[1] + classes)
            buffer[(slice * classes + class_index - block.origin[1]) * columns + column] = on;
        }
      }
    });
  }

  OneHot hot_;
  Blocks blocks_;
};

/// Each task owns some lines along the scatter axis, and applies all their updates in order.
class ScatterKernel final : public CpuKernel {
 public:
  ScatterKernel(const Scatter& scatter, const Setup& setup)
      : CpuKernel(setup, "scatter"),
        scatter_(scatter),
        copying_({scatter.output, scatter.data}),
        lines_(first_of_each_line(scatter)),
        blocks_(lines_[0].shape, kTaskElements / scatter.updates.shape[scatter.axis],
                {1, 1, 4 * kLineFloats}) {}

  std::int64_t work_items() const override { return copying_.blocks.count() + blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    const auto [begin, end] = dispatch.range;
    const Index copies = copying_.blocks.count();
    for_each(dispatch, {begin, std::min(end, copies)}, [&](Index item, float* /*workspace*/) {
      const Block block = copying_.blocks[item];
      copy_box(simd(), block.box(dispatch, copying_.views[1]), block.box(dispatch, copying_.views[0]),
               block.extents);
    });
    for_each(
        dispatch, {std::max(begin, copies) - copies, end - copies}, [&](Index item, float* /*workspace*/) {
          const Block block = blocks_[item];
          for (Index row = 0; row < block.extents[0] * block.extents[1]; ++row) {
            const auto line = [&](int view) {
              return block.box(dispatch, lines_[view])
                  .from(row / block.extents[1], row % block.extents[1], 0);
            };
            with_element_type(scatter_.output.type,
                              [&]<class T>(T) { update<T>(line(0), line(1), line(2), block.extents[2]); });
          }
        });
  }

 private:
  /// Returns views of the first element of each line of the output, the indices and the updates.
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

class TopKKernel final : public CpuKernel {
 public:
  TopKKernel(const TopK& top, const Setup& setup)
      : CpuKernel(setup, "top-k"),
        views_(merge_leading_axes({top.output, top.input}, 1)),
        largest_(top.largest),
        length_(top.input.shape.back()),
        blocks_(views_[1].shape, kTaskElements / 4, {1, 1, length_}) {
    reserve_workspace(length_ * Index{sizeof(Ranked) / sizeof(float)});
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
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

  std::vector<View> views_;  ///< The output view and then the input view.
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

std::unique_ptr<Kernel> compile(const OneHot& hot, const Setup& setup) {
  return std::make_unique<OneHotKernel>(hot, setup);
}

std::unique_ptr<Kernel> compile(const TopK& top, const Setup& setup) {
  return std::make_unique<TopKKernel>(top, setup);
}

}  // namespace impasto::cpu
