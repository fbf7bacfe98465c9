// The kernels for copies, `Pad` and `Gather`.
#include "backends/cuda/kernels.h"
#include "backends/cuda/primitives/move_rows.cuh"

namespace impasto::cuda {
namespace {

/// Rows of int32 or int64 indices.
struct Indices {
  Indices(const Dispatch& dispatch, const View& view)
      : all(dispatch, view),
        size(static_cast<int>(size_of(view.type))),
        step_bytes(view.strides.back() * size) {}

  __device__ const std::byte* row(const IndexSpace& rows, std::int64_t index) const {
    return all.data + offset_of(rows, index, all.strides) * size;
  }

  __device__ std::int64_t at(const std::byte* row, int column) const {
    const std::byte* place = row + column * step_bytes;
    return size == sizeof(int) ? __ldca(reinterpret_cast<const int*>(place))
                               : __ldca(reinterpret_cast<const std::int64_t*>(place));
  }

  StridedRef all;
  int size;
  std::int64_t step_bytes;
};

struct GatheredSource {
  struct Row {
    const void* data;
    const std::byte* indices;
  };

  template <class From>
  __device__ Row row(const IndexSpace& rows, std::int64_t index) const {
    return {reinterpret_cast<const From*>(input.data) + offset_of(rows, index, input.strides),
            indices.row(rows, index)};
  }

  template <class From>
  __device__ Fetched<From> word(Row row, int column) const {
    return {__ldca(static_cast<const From*>(row.data) + column * step +
                   resolve_index(indices.at(row.indices, column), axis_extent) * axis_stride)};
  }

  StridedRef input;
  std::int64_t step;
  Indices indices;
  std::int64_t axis_extent;
  std::int64_t axis_stride;
};

class PadKernel final : public CudaKernel {
 public:
  PadKernel(std::string name, Pad pad)
      : name_(std::move(name)), pad_(std::move(pad)), words_(pad_.output, pad_.input, granule()) {}

  std::string name() const override { return name_; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const View& input = pad_.input;
    PaddedSource source{words_.refer_to(dispatch, input), input.strides.back()};
    source.last = {input.shape.back() / words_.width(), pad_.before.back() / words_.width(), pad_.border};
    for (int axis = 0; axis + 1 < input.rank(); ++axis)
      source.axes[axis] = {input.shape[axis], pad_.before[axis], pad_.border};
    if (!launch_rows(words_, source, pad_.constant, dispatch, stream))
      words_.launch(source, pad_.constant, dispatch, stream);
  }

 private:
  /// Returns the number that a word's width must divide. Edge and mirror padding of the last axis separate
  /// adjacent elements.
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
                                gather_.data.strides.back(),
                                {dispatch, gather_.indices},
                                gather_.axis_extent,
                                gather_.axis_stride / words_.width()};
    words_.launch(source, 0, dispatch, stream);
  }

 private:
  Gather gather_;
  Words words_;
};

/// Merges the views' axes, unless that would make the rows too long.
void merge_into_rows(std::initializer_list<View*> views) {
  std::vector<View> merged;
  for (const View* view : views) merged.push_back(*view);
  const AxisOrder order = memory_order(merged[0]);
  merge_axes(merged);
  const bool fits = merged[0].shape.back() <= kMaxRowLength;
  for (auto next = merged.begin(); View * view : views)
    *view = with_rank(fits ? *next++ : permuted(*view, order), 2);
}

/// Puts the axes in the output's memory order, and merges adjacent ones that are not padded.
Pad with_fewest_axes(const Pad& pad) {
  Pad result = pad;
  result.input = permuted(pad.input, {});
  result.output = permuted(pad.output, {});
  result.before.clear();
  bool last_is_plain = false;
  for (const int axis : memory_order(pad.output)) {
    const std::int64_t extent = pad.output.shape[axis];
    if (extent == 1) continue;
    const bool is_plain = pad.input.shape[axis] == extent;
    const bool joins = is_plain && last_is_plain && result.output.shape.back() * extent <= kMaxRowLength &&
                       result.input.strides.back() == pad.input.strides[axis] * extent &&
                       result.output.strides.back() == pad.output.strides[axis] * extent;
    for (const auto& [from, to] :
         {std::pair{&pad.input, &result.input}, std::pair{&pad.output, &result.output}}) {
      (joins ? to->shape.back() : to->shape.emplace_back(1)) *= from->shape[axis];
      (joins ? to->strides.back() : to->strides.emplace_back()) = from->strides[axis];
    }
    if (!joins) result.before.push_back(pad.before[axis]);
    last_is_plain = is_plain;
  }
  result.input = with_rank(result.input, 2);
  result.output = with_rank(result.output, 2);
  result.before.insert(result.before.begin(), result.output.rank() - result.before.size(), 0);
  return result;
}

}  // namespace

std::unique_ptr<CudaKernel> make_copy(const View& from, const View& to) {
  Pad copy;
  copy.input = from;
  copy.output = to;
  merge_into_rows({&copy.output, &copy.input});
  if (auto kernel = make_interleave(copy.input, copy.output)) return kernel;
  if (auto kernel = make_transpose(copy.input, copy.output)) return kernel;
  copy.before.resize(copy.output.rank());
  return std::make_unique<PadKernel>("copy", copy);
}

std::unique_ptr<Kernel> make_kernel(const Pad& pad) {
  return std::make_unique<PadKernel>("pad", with_fewest_axes(pad));
}

std::unique_ptr<Kernel> make_kernel(const Gather& gather) {
  Gather merged = gather;
  merge_into_rows({&merged.output, &merged.data, &merged.indices});
  return std::make_unique<GatherKernel>(merged);
}

}  // namespace impasto::cuda
