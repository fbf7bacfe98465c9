// The transforms of Winograd's method. Their factors are worked out by the compiler, and zeros cost nothing.
#include "backends/cpu/simd/winograd_points.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Whether the next position is the opposite point.
constexpr bool starts_pair(int size, int position) { return position % 2 == 1 && position + 2 < size; }
constexpr bool ends_pair(int size, int position) { return position > 0 && starts_pair(size, position - 1); }

/// The sum of `factors[i] * values[i + shift]`, whose last factor is 1.
template <int kSize>
HWY_INLINE Vector combine(const Polynomial& factors, int degree, const Vector (&values)[kSize], int shift) {
  Vector sum = values[degree + shift];
  IMPASTO_UNROLL
  for (int i = 0; i < kSize; ++i) {
    if (i < degree && factors[i] != 0) sum = hn::MulAdd(splat(factors[i]), values[i + shift], sum);
  }
  return sum;
}

template <int kSize, int kPosition = 0>
HWY_INLINE void transform_input_line(const Vector (&in)[kSize], Vector (&out)[kSize]) {
  constexpr bool kPair = starts_pair(kSize, kPosition);
  constexpr Polynomial kFactors = winograd_polynomial(kSize, kPosition, kPosition + (kPair ? 1 : 0));
  if constexpr (kPair) {
    // The polynomials of `p` and `-p` are a common one times `x + p` and `x - p`.
    const Vector point = splat(kWinogradPoints[kPosition]);
    const Vector common = combine(kFactors, kSize - 3, in, 0);
    const Vector raised = combine(kFactors, kSize - 3, in, 1);
    out[kPosition] = kPosition == 1 ? raised + common : hn::MulAdd(point, common, raised);
    out[kPosition + 1] = kPosition == 1 ? raised - common : hn::NegMulAdd(point, common, raised);
  } else {
    out[kPosition] = combine(kFactors, kPosition == kSize - 1 ? kSize - 1 : kSize - 2, in, 0);
  }
  constexpr int kNext = kPosition + (kPair ? 2 : 1);
  if constexpr (kNext < kSize) transform_input_line<kSize, kNext>(in, out);
}

template <int kSize, int kOutputs>
constexpr auto output_factors() {
  std::array<Polynomial, kOutputs> factors{};
  for (int output = 0; output < kOutputs; ++output) {
    for (int position = 0; position < kSize; ++position) {
      // A pair is folded into a sum, which the even powers take, and a difference, which the odd ones take.
      const bool second = ends_pair(kSize, position);
      if ((second || starts_pair(kSize, position)) && second != (output % 2 == 1)) continue;
      factors[output][position] = winograd_power(kSize, position - (second ? 1 : 0), output, kOutputs);
    }
  }
  return factors;
}

template <int kSize, int kOutputs>
HWY_INLINE void transform_output_line(Vector (&in)[kSize], Vector (&out)[kOutputs]) {
  constexpr auto kFactors = output_factors<kSize, kOutputs>();
  IMPASTO_UNROLL
  for (int position = 1; position + 2 < kSize; position += 2) {
    const Vector sum = in[position] + in[position + 1];
    in[position + 1] = in[position] - in[position + 1];
    in[position] = sum;
  }
  IMPASTO_UNROLL
  for (int output = 0; output < kOutputs; ++output) {
    const int unit = kFactors[output][1] == 1 ? 1 : 2;
    Vector sum = in[unit];
    IMPASTO_UNROLL
    for (int position = 0; position < kSize; ++position) {
      const auto factor = static_cast<float>(kFactors[output][position]);
      if (position == unit || factor == 0) continue;
      sum = factor == 1 ? sum + in[position] : hn::MulAdd(splat(factor), in[position], sum);
    }
    out[output] = sum;
  }
}

/// With `kDoubled`, the pixels of a tile are `a b b c c d` in terms of those that are read.
template <int kSize, bool kDoubled>
HWY_INLINE void transform_input_tile(Patch<const float> in, float* out, Index position_stride) {
  constexpr int kRead = kDoubled ? kSize / 2 + 1 : kSize;
  constexpr auto kSource = [](int pixel) { return kDoubled ? (pixel + 1) / 2 : pixel; };
  Vector line[kSize];
  Vector columns[kRead][kSize];
  IMPASTO_UNROLL
  for (int column = 0; column < kRead; ++column) {
    IMPASTO_UNROLL
    for (int row = 0; row < kSize; ++row) line[row] = load(in.at(kSource(row), column));
    transform_input_line(line, columns[column]);
  }
  IMPASTO_UNROLL
  for (int row = 0; row < kSize; ++row) {
    Vector result[kSize];
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column) line[column] = columns[kSource(column)][row];
    transform_input_line(line, result);
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column, out += position_stride) {
      if (!kDoubled || (row != kVanishingPosition && column != kVanishingPosition))
        store(result[column], out);
    }
  }
}

template <int kSize, int kOutputs, bool kDoubled>
void transform_inputs(Patch<const float> inputs, int tile_rows, int tile_columns, int channels,
                      Spectrum spectrum) {
  constexpr int kStep = kDoubled ? kOutputs / 2 : kOutputs;
  for (int row = 0; row < tile_rows; ++row) {
    for (int column = 0; column < tile_columns; ++column) {
      float* tile = spectrum.at(0, row * tile_columns + column);
      for (int channel = 0; channel < channels; channel += kLanes) {
        transform_input_tile<kSize, kDoubled>(inputs.from(row * kStep, column * kStep, channel),
                                              tile + channel, spectrum.row_stride);
      }
    }
  }
}

template <int kSize, int kOutputs>
HWY_INLINE void transform_output_tile(const float* in, Index position_stride, Vector bias, Clamp clamp,
                                      Patch<float> out) {
  Vector line[kSize];
  Vector rows[kSize][kOutputs];
  IMPASTO_UNROLL
  for (int row = 0; row < kSize; ++row) {
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column, in += position_stride) line[column] = load(in);
    if (row == 1) line[1] += bias;  // Every output takes the point (1, 1) once.
    transform_output_line(line, rows[row]);
  }
  IMPASTO_UNROLL
  for (int column = 0; column < kOutputs; ++column) {
    Vector result[kOutputs];
    IMPASTO_UNROLL
    for (int row = 0; row < kSize; ++row) line[row] = rows[row][column];
    transform_output_line(line, result);
    apply_clamp(clamp, result);
    IMPASTO_UNROLL
    for (int row = 0; row < kOutputs; ++row) store(result[row], out.at(row, column));
  }
}

template <int kSize, int kOutputs>
void transform_outputs(Spectrum spectrum, const Sums& destination) {
  const Sums sums = destination;
  for (int tile = 0; tile * kOutputs < sums.columns; ++tile) {
    for (int channel = 0; channel < sums.channels; channel += kLanes) {
      transform_output_tile<kSize, kOutputs>(spectrum.at(0, tile) + channel, spectrum.row_stride,
                                             load(sums.bias + channel), sums.clamp,
                                             sums.patch.from(0, tile * kOutputs, channel));
    }
  }
}

template <int kOutputs, int kTaps>
constexpr WinogradRoutines variant() {
  constexpr int kSize = kOutputs + kTaps - 1;
  WinogradRoutines routines{kSize, kOutputs, transform_inputs<kSize, kOutputs, false>, nullptr,
                            transform_outputs<kSize, kOutputs>};
  if constexpr (kTaps == 3) routines.transform_doubled_inputs = transform_inputs<kSize, kOutputs, true>;
  return routines;
}

constexpr WinogradRoutines kVariants[] = {variant<2, 2>(), variant<3, 2>(), variant<4, 2>(), variant<2, 3>(),
                                          variant<4, 3>(), variant<6, 3>(), variant<4, 5>()};

}  // namespace

void add_winograd_routines(Routines& routines) { routines.winograd = kVariants; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
