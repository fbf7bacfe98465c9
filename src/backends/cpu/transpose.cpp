// A cache-blocked transpose for tensors that outgrow the caches. Memory is fast only for long contiguous
// runs, so a tile is read in such runs into L2, transposed there, and written in such runs.
#include <cstring>
#include <numeric>

#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/segments.h"

namespace impasto::cpu {
namespace {

/// Returns a tile's side, in elements. A tile then has at most 256 KB, and runs of at least 512 bytes.
Index tile_side(DataType type) { return size_of(type) == 1 ? 512 : size_of(type) == 8 ? 128 : 256; }

/// A group of axes that is indexed as one, with the stride of each in both tensors. The innermost comes
/// first.
class AxisGroup {
 public:
  struct Offsets {
    Index from = 0;
    Index to = 0;
  };

  void add(const View& from, const View& to, int axis) {
    const auto size = static_cast<Index>(size_of(to.type));
    axes_.push_back({to.shape[axis], {from.strides[axis] * size, to.strides[axis] * size}});
    count_ *= to.shape[axis];
  }

  Index count() const { return count_; }

  /// Returns the byte offsets of a flattened index in both tensors.
  Offsets operator[](Index index) const {
    Offsets result;
    for (const auto& [extent, step] : axes_) {
      result.from += index % extent * step.from;
      result.to += index % extent * step.to;
      index /= extent;
    }
    return result;
  }

 private:
  std::vector<std::pair<Index, Offsets>> axes_;
  Index count_ = 1;
};

/// Describes the copy as a batch of matrices, which are column-major in the source and row-major in the
/// result.
struct Matrices {
  Matrices(const View& from, const View& to) {
    std::vector<int> free(to.rank());
    std::iota(free.begin(), free.end(), 0);
    const auto lengthen = [&](AxisGroup& group, const View& view) {
      const auto axis = std::ranges::find(free, group.count(), [&](int each) { return view.strides[each]; });
      if (axis == free.end() || group.count() >= tile_side(to.type)) return;
      group.add(from, to, *axis);
      free.erase(axis);
    };
    for (int turn = 0; turn < to.rank(); ++turn) {
      lengthen(columns, to);
      lengthen(rows, from);
    }
    for (; !free.empty(); free.pop_back()) slices.add(from, to, free.back());
  }

  AxisGroup slices;
  AxisGroup rows;
  AxisGroup columns;
};

class TransposeKernel final : public CpuKernel {
 public:
  TransposeKernel(View from, View to, Matrices matrices, const Setup& setup)
      : CpuKernel(setup, "transpose"),
        from_(std::move(from)),
        to_(std::move(to)),
        matrices_(std::move(matrices)),
        size_(static_cast<Index>(size_of(to_.type))),
        height_(std::min(matrices_.rows.count(), tile_side(to_.type))),
        width_(std::min(matrices_.columns.count(), tile_side(to_.type))),
        pitch_(round_up(height_ * size_, kLineBytes) | kLineBytes) {
    reserve_workspace(width_ * pitch_ / Index{sizeof(float)});
    band_ = reserve_workspace(width_ * kLineFloats);
  }

  std::int64_t work_items() const override {
    return matrices_.slices.count() * tiles_down() * tiles_across();
  }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const auto slice = matrices_.slices[item / tiles_down() / tiles_across()];
      const Index top = item % tiles_down() * height_;
      const Index left = item / tiles_down() % tiles_across() * width_;
      const Range rows{top, std::min(height_, matrices_.rows.count() - top)};
      const Range columns{left, std::min(width_, matrices_.columns.count() - left)};
      auto* tile = reinterpret_cast<std::byte*>(workspace);
      read_tile(dispatch.address(from_) + slice.from, rows, columns, tile);
      write_tile(tile, rows, columns, reinterpret_cast<std::byte*>(workspace + band_),
                 dispatch.address(to_) + slice.to);
    });
  }

 private:
  Index tiles_down() const { return divide_up(matrices_.rows.count(), height_); }
  Index tiles_across() const { return divide_up(matrices_.columns.count(), width_); }

  void read_tile(const std::byte* slice, Range rows, Range columns, std::byte* tile) const {
    constexpr Index kColumnsAhead = 6;
    const auto start = [&](Index column) {
      return slice + matrices_.columns[columns.first + column].from + rows.first * size_;
    };
    for (Index column = 0; column < columns.count; ++column) {
      if (column + kColumnsAhead < columns.count) prefetch(start(column + kColumnsAhead), rows.count * size_);
      std::memcpy(tile + column * pitch_, start(column), rows.count * size_);
    }
  }

  /// Transposes and writes a tile in bands. A band is the rows that one cache line of each column holds.
  void write_tile(std::byte* tile, Range rows, Range columns, std::byte* band, std::byte* slice) const {
    for (Index top = 0; top < rows.count; top += kLineBytes / size_) {
      const Index height = std::min(kLineBytes / size_, rows.count - top);
      copy_2d(simd(), {tile + top * size_, to_.type, {0, 1, pitch_ / size_}},
              {band, to_.type, {0, columns.count, 1}}, height, columns.count);
      write_band(band, {rows.first + top, height}, columns.count * size_, slice + columns.first * size_);
    }
  }

  /// Contiguous rows are written together, since non-temporal stores need whole cache lines.
  void write_band(const std::byte* band, Range rows, Index row_bytes, std::byte* to) const {
    const auto start = [&](Index row) { return to + matrices_.rows[rows.first + row].to; };
    for (Index row = 0, joined = 0; row < rows.count; row += joined) {
      std::byte* first = start(row);
      joined = 1;
      while (row + joined < rows.count && start(row + joined) == first + joined * row_bytes) ++joined;
      simd().stream_copy(band + row * row_bytes, first, joined * row_bytes);
    }
  }

  View from_;
  View to_;
  Matrices matrices_;
  Index size_;  ///< The size of an element, in bytes.
  Index height_;
  Index width_;
  /// The bytes between a tile's columns. It is an odd number of cache lines, so that they use all cache sets.
  Index pitch_;
  Index band_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> compile_large_transpose(const View& from, const View& to, const Setup& setup) {
  constexpr Index kMinRunBytes = 4 * kLineBytes;
  if (from.type != to.type || !outgrows_caches(to)) return nullptr;
  std::array views{to, from};
  merge_axes(views);
  Matrices matrices(views[1], views[0]);
  const Index shorter_side = std::min(matrices.rows.count(), matrices.columns.count());
  if (shorter_side * static_cast<Index>(size_of(to.type)) < kMinRunBytes) return nullptr;
  return std::make_unique<TransposeKernel>(views[1], views[0], std::move(matrices), setup);
}

}  // namespace impasto::cpu
