// The Toom-Cook construction from which the Winograd input, filter and output transforms are derived.
//
// A tile of `size` inputs is multiplied with its filter at `size` positions, which are the interpolation
// points of two polynomials: the first `size - 1` of `kWinogradPoints`, and infinity.
#pragma once

#include <array>

namespace impasto::cpu {

constexpr int kMaxWinogradSize = 8;
/// The interpolation points. `p` and `-p` are adjacent, as their transforms share most of their terms.
constexpr std::array<double, kMaxWinogradSize - 1> kWinogradPoints{0, 1, -1, 2, -2, 0.5, -0.5};
/// The position of the point -1, at which a row that is upsampled 2x transforms to zero.
constexpr int kVanishingPosition = 2;

/// The coefficients of a polynomial, starting with the constant term.
using Polynomial = std::array<double, kMaxWinogradSize>;

/// Returns the product of `x - point` over a tile's points, except for those at the two given positions.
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

/// Returns an entry of the Vandermonde matrix: the weight of coefficient `power` when a polynomial of `terms`
/// coefficients is evaluated at a position.
constexpr double winograd_power(int size, int position, int power, int terms) {
  if (position == size - 1) return power == terms - 1 ? 1 : 0;
  double result = 1;
  for (int factor = 0; factor < power; ++factor) result *= kWinogradPoints[position];
  return result;
}

/// Returns an entry of the filter transform G. It includes the Lagrange denominators, which keeps the other
/// two transforms cheap.
constexpr double winograd_filter_factor(int size, int position, int tap, int taps) {
  double factor = winograd_power(size, position, tap, taps);
  for (int other = 0; position < size - 1 && other < size - 1; ++other) {
    if (other != position) factor /= kWinogradPoints[position] - kWinogradPoints[other];
  }
  return factor;
}

}  // namespace impasto::cpu
