// The tables of a colour LUT, and the single tensor in which the public API passes them. See `read_lut`.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

struct Lut {
  struct Table {
    std::int64_t size = 0;  ///< The number of entries along each axis, or 0 if the LUT lacks this table.
    /// The input values that map to the first and the last entry, for red, green and blue.
    std::array<float, 3> domain_min{0, 0, 0};
    std::array<float, 3> domain_max{1, 1, 1};
    std::vector<float> entries;  ///< The entries, as RGB triples.
  };

  Table curves;  ///< The 1D table, which applies first. Before a 3D table it is called a shaper.
  Table cube;    ///< The 3D table, in which red varies fastest.

  Tensor packed() const;
  /// Inverts `packed`. Throws if the tensor is not a LUT.
  static Lut unpack(const Tensor& tensor);
};

}  // namespace impasto
