// The kernel of all steps in which each element of the output is one element of the input.
//
// Neighbours that stay together move as one wider word. A block takes a stretch of the output's words. It
// first finds where each of its rows starts, so that a word then costs only a few instructions.
//
// A `Source` gives the `Row` of a position along all axes but the last, and then the address of each of its
// words, or null for one that takes the filling.
#pragma once

#include <cstring>

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "impasto/error.h"

namespace impasto::cuda {

constexpr int kWidestWord = 16;
constexpr std::int64_t kLongestRow = 1 << 30;

template <class Source>
struct MoveArguments {
  Source source;
  IndexSpace rows;
  Divisor columns;
  std::int64_t count;
  int stretch;  ///< The words of a block.
  /// A longer row counts as one of a stretch's length, which keeps the division by it short.
  int capped_columns;
  unsigned reciprocal;  ///< 2^31 over that, rounded up.
  StridedRef output;
  uint4 filling;  ///< Words of the output.
  OverflowFlag overflow;
};

template <class Source, class To>
struct alignas(16) RowStarts {
  typename Source::Row from;
  To* to;
};

template <class From, class To, class Source>
__global__ void __launch_bounds__(kBlockSize) move_words(const __grid_constant__ MoveArguments<Source> move) {
  constexpr int kUnderWay = sizeof(To) < 4 ? 8 : 4;
  extern __shared__ __align__(16) std::byte shared[];
  auto* starts = reinterpret_cast<RowStarts<Source, To>*>(shared);
  release_next_kernel();

  std::int64_t first_row = std::int64_t{blockIdx.x} * move.stretch;
  const int count = static_cast<int>(std::min<std::int64_t>(move.stretch, move.count - first_row));
  const int first_column = static_cast<int>(move.columns.split(first_row));
  const int columns = static_cast<int>(move.columns.value);
  const int lead = move.capped_columns - min(columns - first_column, move.capped_columns);
  const auto row_of = [&](int word) {
    return static_cast<int>(__umulhi(2 * (lead + word), move.reciprocal));
  };
  for (int row = threadIdx.x; row <= row_of(count - 1); row += kBlockSize) {
    starts[row] = {
        move.source.template row<From>(move.rows, first_row + row),
        reinterpret_cast<To*>(move.output.data) + offset_of(move.rows, first_row + row, move.output.strides)};
  }
  __syncthreads();
  await_inputs();

  // Threads past the end move the last word again, which saves all tests.
  const std::int64_t output_step = move.output.strides[move.rows.rank];
  for (int first = threadIdx.x; first < count; first += kUnderWay * kBlockSize) {
    From words[kUnderWay];
    To* places[kUnderWay];
    bool is_filled[kUnderWay];
#pragma unroll
    for (int i = 0; i < kUnderWay; ++i) {
      const int word = min(first + i * kBlockSize, count - 1);
      const int row = row_of(word);
      const int column = first_column + word - row * columns;
      const RowStarts<Source, To> start = starts[row];
      const From* from = move.source.template word<From>(start.from, column);
      places[i] = start.to + column * output_step;
      is_filled[i] = from == nullptr;
      words[i] = is_filled[i] ? From{} : __ldca(from);
    }
#pragma unroll
    for (int i = 0; i < kUnderWay; ++i)
      __stwb(places[i],
             is_filled[i] ? reinterpret_cast<const To&>(move.filling) : moved<To>(words[i], move.overflow));
  }
}

/// The output of a move, with at least two axes in the order of its memory, and how many elements make a
/// word.
class Words {
 public:
  /// `granule` is a number that a word's elements must divide.
  Words(const View& output, const View& input, std::int64_t granule)
      : output_(output), input_type_(input.type) {
    const auto is_whole = [&](const View& view) { return has_runs(view, 2 * width_); };
    while (input.type == output.type && bytes() < kWidestWord && granule % (2 * width_) == 0 &&
           is_whole(input) && is_whole(output))
      width_ *= 2;
    if (columns() > kLongestRow) throw Error("an axis of over 2^30 elements is too long for a GPU");
  }

  int width() const { return width_; }

  StridedRef refer_to(const Dispatch& dispatch, const View& view) const {
    StridedRef words(dispatch, view);
    for (int axis = 0; axis + 1 < view.rank(); ++axis) words.strides[axis] /= width_;
    return words;
  }

  template <class Source>
  void launch(const Source& source, double filling, const Dispatch& dispatch, const Stream& stream) const {
    const int capped = static_cast<int>(std::min<std::int64_t>(columns(), stretch()));
    MoveArguments<Source> move{source,
                               IndexSpace({output_.shape.begin(), output_.shape.end() - 1}),
                               Divisor(columns()),
                               output_.count() / width_,
                               stretch(),
                               capped,
                               static_cast<unsigned>(divide_up(std::int64_t{1} << 31, capped)),
                               refer_to(dispatch, output_),
                               word_of(filling),
                               OverflowFlag(dispatch)};

    const LaunchShape shape{dim3(divide_up(move.count, move.stretch)), kBlockSize,
                            (move.stretch / capped + 2) * static_cast<int>(sizeof(RowStarts<Source, char>))};
    with_words(input_type_, output_.type, bytes(), [&](auto from, auto to) {
      launch_kernel(move_words<decltype(from), decltype(to), Source>, shape, stream, move);
    });
  }

 private:
  int bytes() const { return width_ * static_cast<int>(size_of(output_.type)); }
  std::int64_t columns() const { return output_.shape.back() / width_; }

  uint4 word_of(double filling) const {
    Tensor numbers(DataType::Float64, {kWidestWord});
    for (double& number : numbers.values<double>()) number = filling;
    uint4 word;
    std::memcpy(&word, numbers.converted(output_.type).bytes().data(), sizeof(word));
    return word;
  }

  /// Long enough to repay finding its rows, and short enough that a small tensor still fills the GPU.
  int stretch() const {
    constexpr std::int64_t kMostRows = 1024;
    constexpr std::int64_t kMostBytes = 16 << 10;
    constexpr std::int64_t kEnoughBlocks = 512;
    const std::int64_t even = round_up(divide_up(output_.count() / width_, kEnoughBlocks), kBlockSize);
    return static_cast<int>(std::min({kMostBytes / std::max(bytes(), 2), kMostRows * columns(), even}));
  }

  View output_;
  DataType input_type_;
  int width_ = 1;
};

}  // namespace impasto::cuda
