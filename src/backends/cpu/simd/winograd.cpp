// The Winograd input and output transforms. Their coefficients are computed at compile time, so zero
// coefficients cost nothing.
#include "backends/cpu/simd/winograd_points.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Returns whether the interpolation point at the next position is the negative of this one.
constexpr bool starts_pair(int size, int position) { return position % 2 == 1 && position + 2 < size; }
constexpr bool ends_pair(int size, int position) { return position > 0 && starts_pair(size, position - 1); }

/// Returns the sum of `factors[i] * values[i + shift]` for `i <= degree`. The last factor must be 1.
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
      // A pair of points becomes a sum, which the even powers use, and a difference, which the odd ones use.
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

/// The pixels that a tile reads along each axis. With `kUpsampled`, it expands `a b c d` to `a b b c c d`.
template <int kSize, bool kUpsampled>
constexpr int kPixelsRead = kUpsampled ? kSize / 2 + 1 : kSize;

template <int kSize, bool kUpsampled>
HWY_NOINLINE void transform_input_tile(const float* in, const Index* rows, const Index* columns, float* out,
                                       Index position_stride) {
  constexpr int kRead = kPixelsRead<kSize, kUpsampled>;
  constexpr auto kSource = [](int pixel) { return kUpsampled ? (pixel + 1) / 2 : pixel; };
  Vector line[kSize];
  Vector halfway[kRead][kSize];
  IMPASTO_UNROLL
  for (int column = 0; column < kRead; ++column) {
    const float* top = in + columns[column];
    IMPASTO_UNROLL
    for (int row = 0; row < kSize; ++row) line[row] = load(top + rows[kSource(row)]);
    transform_input_line(line, halfway[column]);
  }
  IMPASTO_UNROLL
  for (int row = 0; row < kSize; ++row) {
    Vector result[kSize];
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column) line[column] = halfway[kSource(column)][row];
    transform_input_line(line, result);
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column, out += position_stride) {
      if (!kUpsampled || (row != kVanishingPosition && column != kVanishingPosition))
        store(result[column], out);
    }
  }
}

HWY_INLINE Vector load_or_splat(const float* values, Index stride, int channel) {
  return stride == 0 ? splat(*values) : load(values + channel);
}

/// Gathers one vector from each of `kRead` x `kRead` pixels, and applies the prologue and zero padding.
template <int kRead>
HWY_NOINLINE void gather_tile(const IndirectPatch& tile, int channel, float* to) {
  const Prologue& prologue = tile.prologue;
  const bool plain = prologue.scale == nullptr;
  const Vector scale = plain ? splat(1) : load_or_splat(prologue.scale, prologue.scale_stride, channel);
  const Vector shift = plain ? splat(0) : load_or_splat(prologue.shift, prologue.shift_stride, channel);
  const float slope = prologue.negative_slope;
  Index columns[kRead];
  bool has_zeros = false;
  IMPASTO_UNROLL
  for (int i = 0; i < kRead; ++i) {
    has_zeros |= tile.columns[i] == IndirectPatch::kZeros;
    columns[i] = tile.columns[i] == IndirectPatch::kZeros ? 0 : tile.columns[i];
  }

  for (int row = 0; row < kRead; ++row, to += kRead * kLanes) {
    if (tile.rows[row] == IndirectPatch::kZeros) {
      IMPASTO_UNROLL
      for (int i = 0; i < kRead; ++i) store(splat(0), to + i * kLanes);
      continue;
    }
    const float* from = tile.data + tile.rows[row] + channel;
    Vector line[kRead];
    IMPASTO_UNROLL
    for (int i = 0; i < kRead; ++i) line[i] = hn::MulAdd(load(from + columns[i]), scale, shift);
    if (slope == 0) {
      IMPASTO_UNROLL
      for (Vector& value : line) value = hn::Max(splat(0), value);
    } else if (slope != 1) {
      IMPASTO_UNROLL
      for (Vector& value : line) value = prelu(value, splat(slope));
    }
    IMPASTO_UNROLL
    for (int i = 0; i < kRead; ++i) store(line[i], to + i * kLanes);
    for (int i = 0; has_zeros && i < kRead; ++i) {
      if (tile.columns[i] == IndirectPatch::kZeros) store(splat(0), to + i * kLanes);
    }
  }
}

template <int kCount>
constexpr std::array<Index, kCount> multiples_of(Index step) {
  std::array<Index, kCount> multiples{};
  for (int i = 0; i < kCount; ++i) multiples[i] = i * step;
  return multiples;
}

template <int kSize, int kOutputs, bool kUpsampled>
void transform_inputs(const IndirectPatch& inputs, int tile_rows, int tile_columns, int channels,
                      TransformedTiles transformed) {
  constexpr int kStep = kUpsampled ? kOutputs / 2 : kOutputs;
  constexpr int kRead = kPixelsRead<kSize, kUpsampled>;
  static constexpr auto kGatheredRows = multiples_of<kRead>(kRead * kLanes);
  static constexpr auto kGatheredColumns = multiples_of<kRead>(kLanes);
  // Checking the ends is enough: padding lies there, even if the tile is larger than the image.
  const auto has_zeros = [](const Index* offsets) {
    return std::min(offsets[0], offsets[kRead - 1]) == IndirectPatch::kZeros;
  };

  IndirectPatch tile = inputs;
  HWY_ALIGN float gathered[kRead * kRead * kLanes];
  for (int row = 0; row < tile_rows; ++row, tile.rows += kStep) {
    tile.columns = inputs.columns;
    for (int column = 0; column < tile_columns; ++column, tile.columns += kStep) {
      const bool gathers = tile.prologue.scale != nullptr || has_zeros(tile.rows) || has_zeros(tile.columns);
      float* out = transformed.at(0, row * tile_columns + column);
      for (int channel = 0; channel < channels; channel += kLanes) {
        if (gathers) {
          gather_tile<kRead>(tile, channel, gathered);
          transform_input_tile<kSize, kUpsampled>(gathered, kGatheredRows.data(), kGatheredColumns.data(),
                                                  out + channel, transformed.row_stride);
        } else {
          transform_input_tile<kSize, kUpsampled>(tile.data + channel, tile.rows, tile.columns, out + channel,
                                                  transformed.row_stride);
        }
      }
    }
  }
}

template <int kSize, int kOutputs>
HWY_NOINLINE void transform_output_tile(const float* in, Index position_stride, const OutputTile& dst,
                                        int channel, const ImagePatch<float>& to) {
  const ImagePatch<float> out = to;
  const Activation activation = dst.activation;
  Vector line[kSize];
  Vector rows[kSize][kOutputs];
  IMPASTO_UNROLL
  for (int row = 0; row < kSize; ++row) {
    IMPASTO_UNROLL
    for (int column = 0; column < kSize; ++column, in += position_stride) line[column] = load(in);
    if (row == 1) line[1] += load(dst.bias + channel);  // The point (1, 1) has weight 1 in every output.
    transform_output_line(line, rows[row]);
  }
  IMPASTO_UNROLL
  for (int column = 0; column < kOutputs; ++column) {
    Vector result[kOutputs];
    IMPASTO_UNROLL
    for (int row = 0; row < kSize; ++row) line[row] = rows[row][column];
    transform_output_line(line, result);
    activate_at(activation, result, channel);
    IMPASTO_UNROLL
    for (int row = 0; row < kOutputs; ++row) store(result[row], out.at(row, column));
  }
}

/// Stores the valid part of a tile that is partial or pooled. The sizes are those before pooling.
HWY_NOINLINE void store_part(ImagePatch<const float> tile, ImagePatch<float> to, int rows, int columns,
                             int lanes, bool pools) {
  const int step = pools ? 2 : 1;
  for (int row = 0; row < rows; row += step, to.data += to.row_stride) {
    float* pixel = to.data;
    for (int column = 0; column < columns; column += step, pixel += to.column_stride) {
      store_first(pools ? max_of_2x2(tile.from(row, column)) : load(tile.at(row, column)), pixel, lanes);
    }
  }
}

template <int kSize, int kOutputs>
void transform_outputs(TransformedTiles transformed, const OutputTile& dst, bool pools) {
  HWY_ALIGN float buffer[kOutputs * kOutputs * kLanes];
  const ImagePatch<float> buffered{buffer, kOutputs * kLanes, kLanes};
  for (int column = 0; column < dst.columns;
       column += kOutputs, transformed.data += transformed.column_stride) {
    const int columns = std::min(kOutputs, dst.columns - column);
    for (int channel = 0; channel < dst.channels; channel += kLanes) {
      const ImagePatch<float> to = dst.patch.from(0, pools ? column / 2 : column, channel);
      const bool whole =
          !pools && dst.rows == kOutputs && columns == kOutputs && channel + kLanes <= dst.channels;
      transform_output_tile<kSize, kOutputs>(transformed.data + channel, transformed.row_stride, dst, channel,
                                             whole ? to : buffered);
      if (!whole) store_part(buffered, to, dst.rows, columns, dst.channels - channel, pools);
    }
  }
}

template <int kOutputs, int kTaps>
constexpr WinogradTransforms variant() {
  constexpr int kSize = kOutputs + kTaps - 1;
  WinogradTransforms transforms{kSize, kOutputs, transform_inputs<kSize, kOutputs, false>, nullptr,
                                transform_outputs<kSize, kOutputs>};
  if constexpr (kTaps == 3) transforms.transform_upsampled_inputs = transform_inputs<kSize, kOutputs, true>;
  return transforms;
}

constexpr WinogradTransforms kVariants[] = {variant<2, 2>(), variant<3, 2>(), variant<4, 2>(),
                                            variant<2, 3>(), variant<4, 3>(), variant<6, 3>(),
                                            variant<3, 4>(), variant<4, 5>()};

}  // namespace

void add_winograd_microkernels(Microkernels& microkernels) { microkernels.winograd = kVariants; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
