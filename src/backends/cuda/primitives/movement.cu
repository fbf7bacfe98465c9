// Copy, Pad and Gather: each element of the output is one element of the input.
//
// Neighbours that stay together move as one wider word. A thread writes up to 16 bytes of a dense output,
// wherever their words come from, so that enough bytes are under way to keep the memory busy.
#include <cstring>

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kWidestWord = 16;
constexpr std::int64_t kOutside = std::numeric_limits<std::int64_t>::min();

// A source gives the `Row` of a position along all axes but the last, and then the offset of each of its
// words.

/// The inputs of a copy or a pad.
struct PaddedSource {
  struct Axis {
    Axis() = default;
    Axis(std::int64_t its_extent, std::int64_t its_before, Border border)
        : extent(its_extent), before(its_before) {
      const std::int64_t mirrored = border == Border::Symmetric ? 2 * extent : 2 * extent - 2;
      period = Divisor(border == Border::Wrap ? extent : std::max<std::int64_t>(mirrored, 1));
      lead = modulo(-before, period.value);
    }

    std::int64_t extent = 1;
    std::int64_t before = 0;
    Divisor period;
    std::int64_t lead = 0;  ///< Where in a period the output starts.
  };

  using Row = std::int64_t;

  /// `resolve_border` without a division, as an offset.
  __device__ std::int64_t along(int index, std::int64_t position) const {
    const Axis& axis = axes[index];
    std::int64_t inside = position - axis.before;
    if (inside < 0 || inside >= axis.extent) {
      if (border == Border::Constant) return kOutside;
      std::int64_t shifted = position + axis.lead;
      inside = border == Border::Edge ? (inside < 0 ? 0 : axis.extent - 1) : axis.period.split(shifted);
      if (inside >= axis.extent) inside = axis.period.value - (border == Border::Symmetric ? 1 : 0) - inside;
    }
    return inside * input.strides[index];
  }

  __device__ Row row(const IndexSpace& rows, std::int64_t index) const {
    Row offset = 0;
#pragma unroll 1
    for (int axis = rows.rank - 1; axis >= 0; --axis) {
      const std::int64_t part = along(axis, rows.extents[axis].split(index));
      if (part == kOutside) return kOutside;
      offset += part;
    }
    return offset;
  }

  __device__ std::int64_t offset(Row row, int last_axis, std::int64_t column) const {
    const std::int64_t part = along(last_axis, column);
    return row == kOutside || part == kOutside ? kOutside : row + part;
  }

  StridedRef input;
  Axis axes[kMaxRank];
  Border border = Border::Constant;
};

struct GatheredSource {
  struct Row {
    std::int64_t data;
    std::int64_t indices;
  };

  __device__ Row row(const IndexSpace& rows, std::int64_t index) const {
    return {offset_of(rows, index, input.strides), offset_of(rows, index, indices.strides)};
  }

  __device__ std::int64_t offset(Row row, int last_axis, std::int64_t column) const {
    const std::int64_t index =
        load_index(indices.data, indices.type, row.indices + column * indices.strides[last_axis]);
    return row.data + column * input.strides[last_axis] + resolve_index(index, axis_extent) * axis_stride;
  }

  StridedRef input;
  StridedRef indices;
  std::int64_t axis_extent = 0;
  std::int64_t axis_stride = 0;
};

template <class Source>
struct Arguments {
  Source source;
  IndexSpace rows;
  Divisor columns;
  std::int64_t count;
  StridedRef output;
  uint4 filling;  ///< Words of the output, for what lies outside.
  OverflowFlag overflow;
};

template <class Source>
__device__ __noinline__ typename Source::Row next_row(const Arguments<Source>& move, std::int64_t row) {
  return move.source.row(move.rows, std::min(row, move.rows.count - 1));
}

/// With a `Run` of more than one word, the output is dense and aligned.
template <class From, class To, int Run, class Source>
__global__ void __launch_bounds__(kBlockSize) move_words(const __grid_constant__ Arguments<Source> move) {
  const std::int64_t first = begin_item() * Run;
  if (first >= move.count) return;
  const int last_axis = move.rows.rank;
  std::int64_t row = first;
  std::int64_t column = move.columns.split(row);
  To* to =
      reinterpret_cast<To*>(move.output.data) +
      (Run > 1 ? first
               : offset_of(move.rows, row, move.output.strides) + column * move.output.strides[last_axis]);

  typename Source::Row line = move.source.row(move.rows, row);
  std::int64_t offsets[Run];
#pragma unroll
  for (int i = 0; i < Run; ++i, ++column) {
    if (i > 0 && column == move.columns.value) {
      column = 0;
      line = next_row(move, ++row);
    }
    offsets[i] = move.source.offset(line, last_axis, column);
  }

  From loaded[Run] = {};
#pragma unroll
  for (int i = 0; i < Run; ++i) {
    if (offsets[i] != kOutside) loaded[i] = reinterpret_cast<const From*>(move.source.input.data)[offsets[i]];
  }
  Vector<To, Run> words;
#pragma unroll
  for (int i = 0; i < Run; ++i)
    words.at[i] = offsets[i] == kOutside ? reinterpret_cast<const To&>(move.filling)
                                         : moved<To>(loaded[i], move.overflow);

  if (first + Run <= move.count) {
    *reinterpret_cast<Vector<To, Run>*>(to) = words;
    return;
  }
#pragma unroll
  for (int i = 0; i < Run; ++i) {
    if (first + i < move.count) to[i] = words.at[i];
  }
}

/// The views of a move, with at least two axes in the output's order, and how many elements make a word.
struct Words {
  /// `granule` is a number that a word's elements must divide.
  Words(const View& its_output, const View& its_input, std::int64_t granule)
      : output(its_output), input(its_input) {
    const auto is_whole = [&](const View& view) { return has_runs(view, 2 * width); };
    while (input.type == output.type && bytes() < kWidestWord && granule % (2 * width) == 0 &&
           is_whole(input) && is_whole(output))
      width *= 2;
  }

  std::size_t bytes() const { return width * size_of(output.type); }

  StridedRef refer_to(const Dispatch& dispatch, const View& view) const {
    StridedRef words(dispatch, view);
    for (int axis = 0; axis + 1 < view.rank(); ++axis) words.strides[axis] /= width;
    return words;
  }

  template <class Source>
  void launch(const Source& source, double filling, const Dispatch& dispatch, const Stream& stream) const {
    Arguments<Source> move{source,
                           IndexSpace({output.shape.begin(), output.shape.end() - 1}),
                           Divisor(output.shape.back() / width),
                           output.count() / width,
                           refer_to(dispatch, output),
                           {},
                           OverflowFlag(dispatch)};
    Tensor numbers(DataType::Float64, {kWidestWord});
    std::ranges::fill(numbers.values<double>(), filling);
    std::memcpy(&move.filling, numbers.converted(output.type).bytes().data(), kWidestWord);

    const bool is_packed = is_dense(output) && output.offset * size_of(output.type) % kWidestWord == 0;
    with_words(input.type, output.type, bytes(), [&](auto from, auto to) {
      using From = decltype(from);
      using To = decltype(to);
      constexpr int kRun = std::min<int>(kWidestWord / sizeof(To), 8);
      launch_kernel(is_packed ? move_words<From, To, kRun, Source> : move_words<From, To, 1, Source>,
                    one_thread_each(divide_up(move.count, is_packed ? kRun : 1)), stream, move);
    });
  }

  View output;
  View input;
  int width = 1;
};

class PadKernel final : public CudaKernel {
 public:
  PadKernel(std::string name, Pad pad)
      : name_(std::move(name)), pad_(std::move(pad)), words_(pad_.output, pad_.input, granule()) {}

  std::string name() const override { return name_; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    PaddedSource source{.input = words_.refer_to(dispatch, pad_.input), .border = pad_.border};
    for (int axis = 0; axis < pad_.input.rank(); ++axis) {
      const int width = axis + 1 == pad_.input.rank() ? words_.width : 1;
      source.axes[axis] = {pad_.input.shape[axis] / width, pad_.before[axis] / width, pad_.border};
    }
    words_.launch(source, pad_.constant, dispatch, stream);
  }

 private:
  /// Edges and mirrors take the neighbours along the last axis apart.
  std::int64_t granule() const {
    const bool keeps_order = pad_.border == Border::Constant || pad_.border == Border::Wrap;
    return keeps_order || pad_.input.shape.back() == pad_.output.shape.back() ? pad_.before.back() : 1;
  }

  std::string name_;
  Pad pad_;
  Words words_;
};

class GatherKernel final : public CudaKernel {
 public:
  explicit GatherKernel(const Gather& gather)
      : gather_(gather),
        words_(gather.output, gather.data, gather.indices.strides.back() == 0 ? gather.axis_stride : 1) {}

  std::string name() const override { return "gather"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const GatheredSource source{words_.refer_to(dispatch, gather_.data),
                                {dispatch, gather_.indices},
                                gather_.axis_extent,
                                gather_.axis_stride / words_.width};
    words_.launch(source, 0, dispatch, stream);
  }

 private:
  Gather gather_;
  Words words_;
};

void merge_into_rows(std::initializer_list<View*> views) {
  std::vector<View> merged;
  for (const View* view : views) merged.push_back(*view);
  merge_axes(merged);
  for (auto next = merged.begin(); View * view : views) *view = with_rank(*next++, 2);
}

}  // namespace

std::unique_ptr<CudaKernel> make_copy(const View& from, const View& to) {
  Pad copy{.input = from, .output = to};
  merge_into_rows({&copy.output, &copy.input});
  if (auto kernel = make_transpose(copy.input, copy.output)) return kernel;
  copy.before.resize(copy.output.rank());
  return std::make_unique<PadKernel>("copy", copy);
}

std::unique_ptr<Kernel> make_kernel(const Pad& pad) {
  AxisOrder order = memory_order(pad.output);
  std::erase_if(order, [&](int axis) { return pad.output.shape[axis] == 1; });
  Pad ordered{with_rank(permuted(pad.input, order), 2),
              {},
              pad.border,
              pad.constant,
              with_rank(permuted(pad.output, order), 2)};
  ordered.before.resize(ordered.output.rank() - order.size());
  for (const int axis : order) ordered.before.push_back(pad.before[axis]);
  return std::make_unique<PadKernel>("pad", ordered);
}

std::unique_ptr<Kernel> make_kernel(const Gather& gather) {
  Gather merged = gather;
  merge_into_rows({&merged.output, &merged.data, &merged.indices});
  return std::make_unique<GatherKernel>(merged);
}

}  // namespace impasto::cuda
