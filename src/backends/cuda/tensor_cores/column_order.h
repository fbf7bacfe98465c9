#pragma once

#include "base/portable.h"

namespace impasto::cuda {

/// A product gives each of four lanes two of every eight positions. Columns are so ordered that those add up
/// to runs of neighbouring channels, which the lane stores as one vector.
struct ColumnOrder {
  IMPASTO_PORTABLE constexpr unsigned column_at(unsigned position) const {
    const unsigned within = position & (group() - 1);
    return position - within + within % 8 / 2 * run + within / 8 * 2 + within % 2;
  }

  IMPASTO_PORTABLE constexpr unsigned position_of(unsigned column) const {
    const unsigned within = column & (group() - 1);
    const unsigned lane = run == 8 ? within / 8 : within / 4;
    return column - within + (within & (run - 1)) / 2 * 8 + lane * 2 + within % 2;
  }

  /// So many columns change places among themselves.
  IMPASTO_PORTABLE constexpr unsigned group() const { return 4 * run; }

  unsigned run = 4;  ///< Or 8.
};

/// The longest runs that so many columns allow.
constexpr ColumnOrder order_for(int columns) { return {columns % 32 == 0 ? 8U : 4U}; }

}  // namespace impasto::cuda
