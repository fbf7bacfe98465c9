// The input of a copy or a pad, as a source of `move_words`.
#pragma once

#include "backends/cuda/primitives/move_words.cuh"

namespace impasto::cuda {

/// Computes `resolve_border` for one axis without a division instruction.
struct PaddedAxis {
  PaddedAxis() = default;
  PaddedAxis(std::int64_t its_extent, std::int64_t its_before, Border its_border)
      : extent(its_extent), before(its_before), border(its_border) {
    const std::int64_t mirrored = border == Border::Symmetric ? 2 * extent : 2 * extent - 2;
    period = Divisor(border == Border::Wrap ? extent : std::max<std::int64_t>(mirrored, 1));
    lead = modulo(-before, period.value);
  }

  __device__ std::int64_t source_of(std::int64_t position) const {
    const std::int64_t inside = position - before;
    return inside >= 0 && inside < extent ? inside : source_of_border(position);
  }

  __device__ std::int64_t source_of_border(std::int64_t position) const {
    if (border == Border::Constant) return -1;
    if (border == Border::Edge) return position < before ? 0 : extent - 1;
    std::int64_t shifted = position + lead;
    const std::int64_t folded = period.divmod(shifted);
    return folded < extent ? folded : period.value - (border == Border::Symmetric ? 1 : 0) - folded;
  }

  std::int64_t extent = 1;
  std::int64_t before = 0;
  Border border = Border::Constant;
  Divisor period;
  std::int64_t lead = 0;  ///< The position within a period at which the output starts.
};

struct PaddedSource {
  using Row = const void*;

  template <class From>
  __device__ Row row(const IndexSpace& rows, std::int64_t index) const {
    const From* start = reinterpret_cast<const From*>(input.data);
#pragma unroll 1
    for (int axis = rows.rank - 1; axis >= 0; --axis) {
      const std::int64_t source = axes[axis].source_of(axis > 0 ? rows.extents[axis].divmod(index) : index);
      if (source < 0) return nullptr;
      start += source * input.strides[axis];
    }
    return start;
  }

  template <class From>
  __device__ Fetched<From> word(Row row, int column) const {
    int source = column - static_cast<int>(last.before);
    if (static_cast<unsigned>(source) >= static_cast<unsigned>(last.extent))
      source = static_cast<int>(last.source_of_border(column));
    const bool is_outside = row == nullptr || source < 0;
    return {is_outside ? From{} : __ldca(static_cast<const From*>(row) + source * step), is_outside};
  }

  /// Loads `Count` words from `column` on, none of which is padding along the last axis.
  template <class From, int Count>
  __device__ void plain_words(Row row, int column, Fetched<From> (&words)[Count]) const {
    const std::int64_t first = (column - last.before) * step;
#pragma unroll
    for (int i = 0; i < Count; ++i)
      words[i] = {row == nullptr ? From{} : __ldca(static_cast<const From*>(row) + first + i * step),
                  row == nullptr};
  }

  StridedRef input;
  std::int64_t step = 0;
  PaddedAxis axes[kMaxRank - 1];
  PaddedAxis last;
};

}  // namespace impasto::cuda
