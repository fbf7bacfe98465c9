// The steps of attention over tokens, for one warp's 16 queries and a tile of keys.
#pragma once

#include "backends/cuda/attention/arguments.h"
#include "backends/cuda/attention/tiles.cuh"

namespace impasto::cuda {

constexpr float kLog2OfE = 1.442695F;

using Scores = Fragments<kTileTokens>;

/// Permutes the keys of a tile so that a thread's scores are two runs of eight keys, whose biases load as
/// vectors.
struct KeyOrder {
  __device__ static int key_in(int row) { return (row & 33) | (row & 6) << 2 | (row & 24) >> 2; }
  IMPASTO_PORTABLE static int key_of(int lane, int fragment, int i) {
    return fragment / 4 * 32 + lane % kQuadLanes * kHalf8Width + fragment % 4 * 2 + i % 2;
  }
  __device__ static int key_of(int fragment, int i) { return key_of(lane(), fragment, i); }
};

__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float temperature_of(const AttentionArguments& attention, const BatchIndex& matrix) {
  return *element<float>(attention.temperature.data, matrix.offset(attention.temperature));
}

template <int HeadDim, int Parts>
__device__ void add_scores(TokenTile<Parts * HeadDim> queries, TokenTile<Parts * HeadDim> keys,
                           Scores& scores) {
#pragma unroll
  for (int half8 = 0; half8 < HeadDim / kHalf8Width; half8 += 2) {
    uint4 left[Parts];
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      left[part] = load_matrices(
          queries.at(lane() % kMmaSide, part * HeadDim / kHalf8Width + half8 + lane() / kMmaSide));
#pragma unroll
    for (int key = 0; key < kTileTokens; key += kMmaSide) {
      uint4 right[Parts];
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        right[part] = load_matrices(keys.at(key + lane() / kMmaSide * kHalf8Width + lane() % kHalf8Width,
                                            part * HeadDim / kHalf8Width + half8 + lane() / kHalf8Width % 2));
      }
      multiply_parts(scores.at[key / kHalf8Width], scores.at[key / kHalf8Width + 1], left, right);
    }
  }
}

template <class Stored>
__device__ const Stored* bias_row(const MatricesRef& bias, int first, int query) {
  return element<Stored>(bias.data, first + min(query, bias.rows - 1) * bias.row_stride);
}

/// A thread's part of a tile of a bias table, such as that of relative positions. It is loaded a tile ahead.
class TableTile {
 public:
  /// `rows` are the offsets of the thread's two queries.
  __device__ void load(const MatricesRef& table, const int (&rows)[2], int first_key) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = min(first_key + KeyOrder::key_of(i % 2 * 4, 0), table.columns - kHalf8Width);
      runs_[i] = *reinterpret_cast<const Run*>(element<__half>(table.data, rows[i / 2] + key));
    }
  }

  /// Adds the biases times a diagonal matrix. The tensor cores convert and add in an eighth of the
  /// instructions.
  __device__ void add_to(Scores& scores, unsigned diagonal) const {
#pragma unroll
    for (int fragment = 0; fragment < Scores::kCount; ++fragment)
      multiply_add(scores.at[fragment],
                   uint2{runs_[fragment / 4].at[fragment % 4], runs_[2 + fragment / 4].at[fragment % 4]},
                   diagonal);
  }

 private:
  using Run = Vector<unsigned, kHalf8Width / 2>;
  Run runs_[4] = {};
};

/// Returns the lane's B fragment of an 8x8 diagonal matrix.
__device__ inline unsigned diagonal_of(float value) {
  const int row = lane() % kQuadLanes * 2;
  return bits_of(__floats2half2_rn(row == quad() ? value : 0, row + 1 == quad() ? value : 0));
}

/// Adds a bias whose rows are aligned runs of eight. `keys` counts those from the tile's first on.
template <class Stored>
__device__ void add_bias_runs(const MatricesRef& bias, int first, int first_query, int keys, Scores& scores) {
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    const Stored* row = bias_row<Stored>(bias, first, first_query + Scores::row(i));
#pragma unroll
    for (int fragment = 0; fragment < Scores::kCount; fragment += 4) {
      float run[kHalf8Width];
      load_vector<kHalf8Width>(row + min(KeyOrder::key_of(fragment, 0), keys - kHalf8Width), run);
#pragma unroll
      for (int key = 0; key < kHalf8Width; ++key) scores.at[fragment + key / 2][i + key % 2] += run[key];
    }
  }
}

template <class Stored>
__device__ void add_bias(const MatricesRef& bias, int first, int first_query, int keys, Scores& scores) {
  if (bias.run == kHalf8Width) return add_bias_runs<Stored>(bias, first, first_query, keys, scores);
  scores.for_each([&](float& score, int fragment, int i) {
    const Stored* row = bias_row<Stored>(bias, first, first_query + Scores::row(i));
    score += device_convert<float>(row[min(KeyOrder::key_of(fragment, i), keys - 1) * bias.column_stride]);
  });
}

__device__ inline void hide_keys_from(int key, Scores& scores) {
  scores.for_each([&](float& score, int fragment, int i) {
    score = KeyOrder::key_of(fragment, i) < key ? score : -INFINITY;
  });
}

/// Computes `exp((score - base) * scale)`, with a base for each of a thread's two queries.
class Exponent {
 public:
  __device__ Exponent(float2 bases, float scale) : bases_{bases.x, bases.y}, factor_(scale * kLog2OfE) {}

  /// One FMA both subtracts and scales, with the base's product rounded apart. That is too coarse for large
  /// scores, as under a mask that hides a whole row. The result holds for the whole warp.
  __device__ bool is_large() const {
    constexpr float kMaxExponent = 4096;
    return __any_sync(kAllLanes, fmaxf(fabsf(bases_[0]), fabsf(bases_[1])) * factor_ > kMaxExponent);
  }

  template <int Tiles>
  __device__ void subtract_apart(Scores* tiles) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      tiles[tile].for_each([&](float& score, int, int i) { score -= bases_[i / 2]; });
    bases_[0] = bases_[1] = 0;
  }

  __device__ void apply(Scores& scores) const {
    const float offsets[] = {-bases_[0] * factor_, -bases_[1] * factor_};
    scores.for_each(
        [&](float& score, int, int i) { score = fast_exp2(fmaf(score, factor_, offsets[i / 2])); });
  }

 private:
  float bases_[2];
  float factor_;
};

/// Adds the weighted values of a tile to `acc`, and the sums of the weights to elements 0 and 2 of `totals`.
template <int HeadDim, int Parts>
__device__ void multiply_values(const Scores& weights, TokenTile<Parts * HeadDim> values,
                                Fragments<HeadDim>& acc, float (&totals)[4]) {
#pragma unroll
  for (int key = 0; key < kTileTokens; key += kMmaSide) {
    const auto pair = [&](int index, int part) {
      const float* two = &weights.at[key / kHalf8Width + index / 2][index % 2 * 2];
      return part_of<Parts>(two[0], two[1], part);
    };
    uint4 left[Parts];
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      left[part] = {pair(0, part), pair(1, part), pair(2, part), pair(3, part)};
      constexpr unsigned kOnes = Parts == 1 ? 0x3C003C00 : 0x3F803F80;
      Parts == 1 ? multiply_add(totals, left[part], kOnes, kOnes)
                 : multiply_add_bf16(totals, left[part], kOnes, kOnes);
    }
#pragma unroll
    for (int half8 = 0; half8 < HeadDim / kHalf8Width; half8 += 2) {
      uint4 right[Parts];
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        right[part] = load_transposed_matrices(
            values.at(key + lane() % kMmaSide, part * HeadDim / kHalf8Width + half8 + lane() / kMmaSide));
      }
      multiply_parts(acc.at[half8], acc.at[half8 + 1], left, right);
    }
  }
}

template <int HeadDim>
__device__ void divide_by_totals(Fragments<HeadDim>& acc, const float (&totals)[4], bool zeroes_nan) {
  const float inverses[] = {__fdividef(1, totals[0]), __fdividef(1, totals[2])};
  acc.for_each([&](float& sum, int, int i) { sum *= inverses[i / 2]; });
  if (zeroes_nan) acc.for_each([&](float& sum, int, int i) { sum = totals[i & 2] > 0 ? sum : 0; });
}

}  // namespace impasto::cuda
