#pragma once

#include "base/portable.h"

namespace impasto::cuda {

/// A permutation of the weight matrix's columns. An MMA gives each of four lanes two of every eight
/// positions. With this order, a lane's positions form runs of consecutive channels, which it stores as one
/// vector.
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

  /// Returns the number of columns that are permuted among themselves.
  IMPASTO_PORTABLE constexpr unsigned group() const { return 4 * run; }

  unsigned run = 4;  ///< The length of a run: 4 or 8.
};

/// Returns the order with the longest runs that this number of columns allows.
constexpr ColumnOrder order_for(int columns) { return {columns % 32 == 0 ? 8U : 4U}; }

}  // namespace impasto::cuda
