// The mathematics of Winograd's method, from which all three of its transforms are derived.
//
// A tile of `size` inputs is multiplied with its filter at `size` positions: the values of two polynomials at
// the first `size - 1` of `kWinogradPoints`, and at infinity.
#pragma once

#include <array>

namespace impasto::cpu {

constexpr int kMaxWinogradSize = 8;
/// Opposite points are neighbours, as their transforms share most of their terms.
constexpr std::array<double, kMaxWinogradSize - 1> kWinogradPoints{0, 1, -1, 2, -2, 0.5, -0.5};
/// The position of the point -1, at which a row of pairs of equal pixels transforms to zero.
constexpr int kVanishingPosition = 2;

/// From the constant term up.
using Polynomial = std::array<double, kMaxWinogradSize>;

/// The product of `x - point` over the points of a tile, but for those at two positions.
constexpr Polynomial winograd_polynomial(int size, int without, int and_without) {
  Polynomial product{1};
  for (int position = 0; position < size - 1; ++position) {
    if (position == without || position == and_without) continue;
    for (int power = size - 1; power >= 0; --power) {
      product[power] = (power > 0 ? product[power - 1] : 0) - kWinogradPoints[position] * product[power];
    }
  }
  return product;
}

/// What the term `power` of `terms` adds to a polynomial's value at a position.
constexpr double winograd_power(int size, int position, int power, int terms) {
  if (position == size - 1) return power == terms - 1 ? 1 : 0;
  double result = 1;
  for (int factor = 0; factor < power; ++factor) result *= kWinogradPoints[position];
  return result;
}

/// What a tap adds to the transformed filter at a position. It holds the divisors of the interpolation, which
/// keeps the other two transforms cheap.
constexpr double winograd_filter_factor(int size, int position, int tap, int taps) {
  double factor = winograd_power(size, position, tap, taps);
  for (int other = 0; position < size - 1 && other < size - 1; ++other) {
    if (other != position) factor /= kWinogradPoints[position] - kWinogradPoints[other];
  }
  return factor;
}

}  // namespace impasto::cpu
