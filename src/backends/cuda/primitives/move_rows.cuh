// Copies and pads of long rows that cannot move as wide words, because the input's and the output's rows are
// aligned differently.
//
// A warp takes a piece of one row. It reads the unpadded part word by word, which the cache serves, and
// stores aligned vectors. The borders, and the few words beside the vectors, move one at a time.
#pragma once

#include "backends/cuda/primitives/padded_source.cuh"

namespace impasto::cuda {

constexpr int kLaneVectors = 2;
constexpr int kPieceVectors = kLaneVectors * kWarpSize;

/// Returns the words in a stored vector. With longer vectors, each load would span too many cache lines to
/// keep up with memory.
constexpr int row_vector_words(std::size_t widest_word) {
  return std::min(kMaxWordBytes / static_cast<int>(widest_word), 8);
}

struct RowArguments {
  PaddedSource source;
  MoveTarget target;
  Divisor pieces;
  int vectors;  ///< The number of vectors that fit the unpadded part of a row at any alignment.
  int singles;  ///< The number of remaining words in a row.
};

template <class From, class To>
__global__ void __launch_bounds__(kBlockSize) move_rows(const __grid_constant__ RowArguments move) {
  constexpr int kWords = row_vector_words(std::max(sizeof(From), sizeof(To)));
  const auto& [source, target, pieces, vectors, singles] = move;
  launch_dependents();
  std::int64_t row = std::int64_t{blockIdx.x} * (kBlockSize / kWarpSize) + threadIdx.x / kWarpSize;
  const int piece = static_cast<int>(pieces.divmod(row));
  if (row >= target.rows.count) return;
  const int lane = threadIdx.x % kWarpSize;
  const auto* from = static_cast<const From*>(source.row<From>(target.rows, row));
  To* to = target.row<To>(row);
  const int before = static_cast<int>(source.last.before);
  const int first_column = before + words_until_aligned<Vector<To, kWords>>(to + before);
  const auto column_of = [&](int i) {
    return first_column + min(piece * kPieceVectors + i * kWarpSize + lane, vectors - 1) * kWords;
  };
  await_inputs();

  Fetched<From> fetched[kLaneVectors][kWords];
#pragma unroll
  for (int i = 0; i < kLaneVectors; ++i) source.plain_words(from, column_of(i), fetched[i]);
#pragma unroll 1
  for (int single = piece * kWarpSize + lane; single < singles; single += pieces.value * kWarpSize) {
    const int column = single < first_column ? single : single + vectors * kWords;
    to[column] = target.stored<To>(source.word<From>(from, column));
  }
#pragma unroll
  for (int i = 0; i < kLaneVectors; ++i) target.store(to + column_of(i), fetched[i]);
}

/// Launches `move_rows` if most of each row is a long unpadded part. Returns whether it did.
inline bool launch_rows(const Words& words, const PaddedSource& source, double fill_value,
                        const Dispatch& dispatch, const Stream& stream) {
  const int width = row_vector_words(words.widest_bytes());
  const std::int64_t vectors =
      (std::min(source.last.extent, words.columns() - source.last.before) + 1) / width - 1;
  const std::int64_t singles = words.columns() - vectors * width;
  if (width == 1 || std::abs(source.step) != 1 || !words.are_neighbours() || vectors < kWarpSize / 2 ||
      singles > vectors * width)
    return false;

  const RowArguments move{source, words.target(fill_value, dispatch),
                          Divisor(divide_up(vectors, kPieceVectors)), static_cast<int>(vectors),
                          static_cast<int>(singles)};
  words.with_types([&](auto from, auto to) {
    if constexpr (sizeof(to) < kMaxWordBytes)
      launch_kernel(move_rows<decltype(from), decltype(to)>,
                    one_thread_each(move.target.rows.count * move.pieces.value * kWarpSize), stream, move);
  });
  return true;
}

}  // namespace impasto::cuda
