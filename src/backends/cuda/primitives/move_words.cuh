// The kernel for copies, pads and gathers, in which each element of the output is one element of the input.
//
// Adjacent elements that stay together move as one wider word. A block takes a range of the output's words.
// It first computes where each of its rows starts, so that a word then costs only a few instructions.
//
// A `Source` returns the `Row` at a position along all axes but the last, and then each word of that row.
#pragma once

#include <cstring>

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "impasto/error.h"

namespace impasto::cuda {

constexpr std::int64_t kMaxRowLength = 1 << 30;

template <class Word>
struct Fetched {
  Word word;
  bool is_padding = false;
};

/// Returns how many narrow words from different places are stored as one vector, if the rows allow it.
constexpr int group_size(std::size_t word_bytes) { return word_bytes <= 4 ? 4 : 1; }

/// The output, with strides in words.
struct MoveTarget {
  template <class To>
  __device__ To* row(std::int64_t index) const {
    return reinterpret_cast<To*>(words.data) + offset_of(rows, index, words.strides);
  }

  template <class To, class From>
  __device__ To stored(Fetched<From> fetched) const {
    return fetched.is_padding ? reinterpret_cast<const To&>(fill_value) : moved<To>(fetched.word, overflow);
  }

  template <class To, class From, int Count>
  __device__ void store(To* to, const Fetched<From> (&fetched)[Count]) const {
    Vector<To, Count> vector;
#pragma unroll
    for (int i = 0; i < Count; ++i) vector.at[i] = stored<To>(fetched[i]);
    store_whole(to, vector);
  }

  IndexSpace rows;
  StridedRef words;
  uint4 fill_value;
  OverflowFlag overflow;
};

template <class Source>
struct MoveArguments {
  Source source;
  MoveTarget target;
  Divisor columns;  ///< The length of a row, in groups of words.
  std::int64_t count;
  int block_groups;  ///< The number of groups that one block moves.
  /// The length of a row, capped at `block_groups`, which keeps the division by it cheap.
  int capped_columns;
  unsigned reciprocal;  ///< 2^31 / `capped_columns`, rounded up.
};

template <class Source, class To>
struct alignas(16) RowStarts {
  typename Source::Row from;
  To* to;
};

template <class From, class To, int GroupSize, class Source>
__global__ void __launch_bounds__(kBlockSize) move_words(const __grid_constant__ MoveArguments<Source> move) {
  constexpr int kInFlight = (sizeof(To) < 4 ? 8 : 4) / (GroupSize > 1 ? 2 : 1);
  const MoveTarget& target = move.target;
  extern __shared__ __align__(16) std::byte shared[];
  auto* starts = reinterpret_cast<RowStarts<Source, To>*>(shared);
  launch_dependents();

  std::int64_t first_row = std::int64_t{blockIdx.x} * move.block_groups;
  const int count = static_cast<int>(std::min<std::int64_t>(move.block_groups, move.count - first_row));
  const int first_column = static_cast<int>(move.columns.divmod(first_row));
  const int columns = static_cast<int>(move.columns.value);
  const int lead = move.capped_columns - min(columns - first_column, move.capped_columns);
  const auto row_of = [&](int word) {
    return static_cast<int>(__umulhi(2 * (lead + word), move.reciprocal));
  };
  for (int row = threadIdx.x; row <= row_of(count - 1); row += kBlockSize) {
    starts[row] = {move.source.template row<From>(target.rows, first_row + row),
                   target.row<To>(first_row + row)};
  }
  __syncthreads();
  await_inputs();

  // Threads past the end move the last group again, which avoids bounds checks.
  const std::int64_t output_step = target.words.strides[target.rows.rank] * GroupSize;
  for (int first = threadIdx.x; first < count; first += kInFlight * kBlockSize) {
    Fetched<From> fetched[kInFlight][GroupSize];
    To* places[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int group = min(first + i * kBlockSize, count - 1);
      const int row = row_of(group);
      const int column = first_column + group - row * columns;
      const RowStarts<Source, To> start = starts[row];
      places[i] = start.to + column * output_step;
#pragma unroll
      for (int j = 0; j < GroupSize; ++j)
        fetched[i][j] = move.source.template word<From>(start.from, column * GroupSize + j);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) target.store(places[i], fetched[i]);
  }
}

/// The output of a move, with at least two axes in memory order, and the number of elements in a word.
class Words {
 public:
  /// The number of elements in a word must divide `granule`.
  Words(const View& output, const View& input, std::int64_t granule)
      : output_(output), input_type_(input.type) {
    const auto is_whole = [&](const View& view) { return has_runs(view, 2 * width_); };
    while (input.type == output.type && bytes() < kMaxWordBytes && granule % (2 * width_) == 0 &&
           is_whole(input) && is_whole(output))
      width_ *= 2;
    if (has_runs(output, width_ * group_size(bytes()))) group_ = group_size(bytes());
    if (columns() > kMaxRowLength) throw Error("an axis of over 2^30 elements is too long for a GPU");
  }

  int width() const { return width_; }
  std::int64_t columns() const { return output_.shape.back() / width_; }
  bool are_neighbours() const { return output_.strides.back() == 1; }
  /// Returns the larger of the sizes of an input word and an output word.
  int widest_bytes() const { return std::max(bytes(), static_cast<int>(size_of(input_type_))); }

  template <class Function>
  void with_types(Function function) const {
    with_words(input_type_, output_.type, bytes(), function);
  }

  /// Returns a reference to the view with strides in words.
  StridedRef refer_to(const Dispatch& dispatch, const View& view) const {
    StridedRef words(dispatch, view);
    for (int axis = 0; axis + 1 < view.rank(); ++axis) words.strides[axis] /= width_;
    return words;
  }

  MoveTarget target(double fill_value, const Dispatch& dispatch) const {
    return {IndexSpace({output_.shape.begin(), output_.shape.end() - 1}), refer_to(dispatch, output_),
            word_of(fill_value), OverflowFlag(dispatch)};
  }

  template <class Source>
  void launch(const Source& source, double fill_value, const Dispatch& dispatch, const Stream& stream) const {
    const int capped = static_cast<int>(std::min<std::int64_t>(row_groups(), block_groups()));
    const MoveArguments<Source> move{source,
                                     target(fill_value, dispatch),
                                     Divisor(row_groups()),
                                     group_count(),
                                     block_groups(),
                                     capped,
                                     static_cast<unsigned>(divide_up(std::int64_t{1} << 31, capped))};

    const LaunchShape shape{
        dim3(divide_up(move.count, move.block_groups)), kBlockSize,
        (move.block_groups / capped + 2) * static_cast<int>(sizeof(RowStarts<Source, char>))};
    with_types([&](auto from, auto to) {
      launch_kernel(group_ > 1 ? move_words<decltype(from), decltype(to), group_size(sizeof(to)), Source>
                               : move_words<decltype(from), decltype(to), 1, Source>,
                    shape, stream, move);
    });
  }

 private:
  int bytes() const { return width_ * static_cast<int>(size_of(output_.type)); }
  std::int64_t row_groups() const { return columns() / group_; }
  std::int64_t group_count() const { return output_.count() / width_ / group_; }

  uint4 word_of(double fill_value) const {
    Tensor numbers(DataType::Float64, {kMaxWordBytes});
    for (double& number : numbers.values<double>()) number = fill_value;
    uint4 word;
    std::memcpy(&word, numbers.converted(output_.type).bytes().data(), sizeof(word));
    return word;
  }

  /// Returns the groups for each block: enough to repay computing its row starts, and few enough that a small
  /// tensor still fills the GPU.
  int block_groups() const {
    constexpr std::int64_t kMaxRows = 1024;
    constexpr std::int64_t kMaxBytes = 16 << 10;
    constexpr std::int64_t kEnoughBlocks = 512;
    const std::int64_t even = round_up(divide_up(group_count(), kEnoughBlocks), kBlockSize);
    return static_cast<int>(
        std::min({kMaxBytes / std::max(bytes() * group_, 2), kMaxRows * row_groups(), even}));
  }

  View output_;
  DataType input_type_;
  int width_ = 1;
  int group_ = 1;  ///< The number of words that are stored together.
};

}  // namespace impasto::cuda
