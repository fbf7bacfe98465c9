// Reductions. Each thread of a block reduces a slice of some outputs' terms, and the block then combines the
// slices. If one block would take too long, several write partial results, and a second launch reduces those.
#include <bit>
#include <limits>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// The grid is [block of outputs, part of the terms]. A thread takes `Width` adjacent outputs.
struct Arguments {
  Reduce::Kind kind;
  std::int64_t divisor;  ///< The result is divided by this.
  IndexSpace outputs;
  IndexSpace terms;
  StridedRef input;  ///< The input, with the strides of `outputs`.
  StridedRef along;  ///< The input again, with the strides of `terms`.
  StridedRef output;
  std::int64_t output_step;  ///< The stride between a thread's outputs.
  std::int64_t part_stride;
  int slices;  ///< The threads of a block that share an output, a power of two.
  /// The distance between those threads, which is 1 if the terms are adjacent in memory.
  int slice_distance;
};

template <class T>
__device__ T neutral(Reduce::Kind kind) {
  using Limits = std::numeric_limits<T>;
  if (kind == Reduce::Kind::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (kind == Reduce::Kind::Max) return Limits::has_infinity ? T{0} - Limits::infinity() : Limits::lowest();
  return kind == Reduce::Kind::Product ? 1 : 0;
}

template <class T, int Width>
__device__ void combine(Reduce::Kind kind, T (&results)[Width], const T (&terms)[Width]) {
  const auto each = [&](Op op) {
#pragma unroll
    for (int i = 0; i < Width; ++i) results[i] = apply_op(op, results[i], terms[i]);
  };
  switch (kind) {
    case Reduce::Kind::Min: return each(Op::Min);
    case Reduce::Kind::Max: return each(Op::Max);
    case Reduce::Kind::Product: return each(Op::Mul);
    default: return each(Op::Add);
  }
}

/// Sums the whole batches of a thread's evenly spaced terms, and returns the index of the next term. The mean
/// of a large image needs more loads in flight, and fewer instructions between them, than the general loop
/// has.
template <class Stored, int Width>
__device__ std::int64_t add_long_run(const Arguments& reduce, const Stored* elements, std::int64_t first,
                                     std::int64_t step, float (&acc)[Width]) {
  constexpr int kBatch = 128 / (Width * sizeof(Stored)) < 8 ? 4 : 8;
  const std::int64_t stride = step * reduce.along.strides[0];
  const Stored* from = elements + first * reduce.along.strides[0];
#pragma unroll 1
  for (; first + (kBatch - 1) * step < reduce.terms.count; first += kBatch * step) {
    await_inputs();
    Vector<unsigned, Width * sizeof(Stored) / 4> batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i, from += stride)
      batch[i] = *reinterpret_cast<const std::remove_extent_t<decltype(batch)>*>(from);
#pragma unroll
    for (int i = 0; i < kBatch * Width; ++i) {
      const auto& words = batch[i / Width].at;
      if constexpr (std::is_same_v<Stored, float>) {
        acc[i % Width] += __uint_as_float(words[i % Width]);
      } else {
        const __half2 pair = as_pair(words[i % Width / 2]);
        acc[i % Width] += i % 2 == 0 ? __low2float(pair) : __high2float(pair);
      }
    }
  }
  return first;
}

template <class Stored, class T, int Width>
__device__ void reduce_slice(const Arguments& reduce, const Stored* elements, int slice,
                             T (&results)[Width]) {
  constexpr int kInFlight = std::is_same_v<T, float> ? 4 : 1;
  const std::int64_t step = std::int64_t{gridDim.y} * reduce.slices;
  std::int64_t first = blockIdx.y * reduce.slices + slice;
  if constexpr (Width > 1) {
    if (reduce.terms.rank == 1 && (reduce.kind == Reduce::Kind::Sum || reduce.kind == Reduce::Kind::Mean))
      first = add_long_run(reduce, elements, first, step, results);
  }
#pragma unroll 1
  for (; first < reduce.terms.count; first += kInFlight * step) {
    const Stored* addresses[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      addresses[i] = elements + offset_of(reduce.terms, std::min(first + i * step, reduce.terms.count - 1),
                                          reduce.along.strides);
    }
    await_inputs();
    T terms[kInFlight][Width];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if constexpr (Width > 1) {
        load_vector<Width>(addresses[i], terms[i]);
      } else {
        terms[i][0] = device_convert<T>(*addresses[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * step < reduce.terms.count) combine(reduce.kind, results, terms[i]);
    }
  }
}

/// Combines the slices with a tree reduction in shared memory. Slice 0 gets the result.
template <class T, int Width>
__device__ void combine_slices(const Arguments& reduce, int slice, T (&results)[Width]) {
  __shared__ Vector<T, Width> of_thread[kBlockSize];
#pragma unroll 1
  for (int kept = reduce.slices / 2; kept > 0; kept /= 2) {
    if (slice >= kept && slice < 2 * kept) assign(of_thread[threadIdx.x].at, results);
    __syncthreads();
    if (slice < kept) combine(reduce.kind, results, of_thread[threadIdx.x + kept * reduce.slice_distance].at);
  }
}

template <class T, int Width>
__global__ void __launch_bounds__(kBlockSize) reduce_terms(const __grid_constant__ Arguments reduce) {
  launch_dependents();
  const int slice = threadIdx.x / reduce.slice_distance % reduce.slices;
  const int output_in_block =
      reduce.slice_distance == 1 ? threadIdx.x / reduce.slices : threadIdx.x % reduce.slice_distance;
  const std::int64_t output = std::int64_t{blockIdx.x} * (kBlockSize / reduce.slices) + output_in_block;
  const bool exists = output < reduce.outputs.count;
  const std::int64_t first =
      offset_of(reduce.outputs, output, reduce.output.strides) + blockIdx.y * reduce.part_stride;

  T results[Width];
#pragma unroll
  for (T& result : results) result = neutral<T>(reduce.kind);
  const auto run = [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(reduce.input.data);
    if (exists)
      reduce_slice(reduce, elements + offset_of(reduce.outputs, output, reduce.input.strides), slice,
                   results);
  };
  if constexpr (std::is_same_v<T, float>) {
    with_float_type(reduce.input.type, run);
  } else {
    with_any_type(reduce.input.type, run);
  }
  await_inputs();  // Threads without terms have not waited yet.
  combine_slices(reduce, slice, results);
  if (!exists || slice > 0) return;

  with_any_type(reduce.output.type, [&](auto zero) {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const T result = reduce.divisor == 1 ? results[i] : results[i] / static_cast<T>(reduce.divisor);
      store_as<decltype(zero)>(reduce.output.data, first + i * reduce.output_step, result);
    }
  });
}

/// Returns the type of the accumulator.
DataType arithmetic_for(DataType input) {
  if (input == DataType::Float32 || input == DataType::Float16) return DataType::Float32;
  return input == DataType::Float64 || input == DataType::UInt64 ? input : DataType::Int64;
}

/// One launch of the kernel. `input` and `output` lie along the axes that remain, and `reduced` is the input
/// along the others.
struct Pass {
  Pass(View its_input, View its_output, View its_reduced, bool may_split)
      : input(std::move(its_input)), output(std::move(its_output)), reduced(std::move(its_reduced)) {
    const auto has_width = [&](int lanes) {
      return has_vectors(input, lanes) &&
             std::ranges::all_of(reduced.strides, [&](std::int64_t stride) { return stride % lanes == 0; });
    };
    width = has_width(kVectorWidth) ? kVectorWidth : has_width(kHalfVector) ? kHalfVector : 1;
    const std::int64_t items = input.count() / width;
    terms_are_neighbours = items == 1 || std::abs(reduced.strides.back()) < std::abs(input.strides.back());

    // Adjacent threads together read at least a sector, and a few cache lines if there are many terms.
    const int min_elements = reduced.count() >= kManyTerms ? 256 : 16;
    const std::int64_t min_items =
        terms_are_neighbours ? 1 : std::min<std::int64_t>(items, min_elements / width);
    const std::int64_t wanted =
        std::max<std::int64_t>(std::min(divide_up(reduced.count(), kTermsWanted), kThreadsWanted / items), 1);
    slices = static_cast<int>(std::bit_floor<std::uint64_t>(std::min(wanted, kBlockSize / min_items)));
    // The parts count the idle threads of their blocks too, since a few more blocks would make a second wave.
    const std::int64_t part_threads = round_up(items * slices, kBlockSize);
    if (may_split && wanted > kMaxRounds * slices)
      parts = static_cast<int>(
          std::clamp<std::int64_t>(std::min(wanted / slices, kThreadsWanted / part_threads), 1, kMaxParts));
  }

  void launch(Arguments arguments, const Stream& stream) const {
    Shape items = input.shape;
    items.back() /= width;
    arguments.outputs = IndexSpace(items);
    arguments.terms = IndexSpace(reduced.shape);
    arguments.output_step = output.strides.back();
    arguments.input.strides[input.rank() - 1] *= width;
    arguments.output.strides[input.rank() - 1] *= width;
    arguments.part_stride = output.count();
    arguments.slices = slices;
    arguments.slice_distance = terms_are_neighbours ? 1 : kBlockSize / slices;
    const dim3 grid(divide_up(arguments.outputs.count, kBlockSize / slices), parts);
    launch_kernel(kernel(), {grid}, stream, arguments);
  }

  auto kernel() const -> void (*)(Arguments) {
    switch (arithmetic_for(input.type)) {
      case DataType::Float32:
        return width == kVectorWidth  ? reduce_terms<float, kVectorWidth>
               : width == kHalfVector ? reduce_terms<float, kHalfVector>
                                      : reduce_terms<float, 1>;
      case DataType::Float64: return reduce_terms<double, 1>;
      case DataType::UInt64: return reduce_terms<std::uint64_t, 1>;
      default: return reduce_terms<std::int64_t, 1>;
    }
  }

  static constexpr int kHalfVector = kVectorWidth / 2;
  static constexpr std::int64_t kManyTerms = 1 << 14;
  /// The terms for each thread, which are one round of loads.
  static constexpr std::int64_t kTermsWanted = 4;
  static constexpr std::int64_t kMaxRounds = 4;  ///< This many rounds take as long as a second launch.
  static constexpr std::int64_t kThreadsWanted = 1 << 16;
  static constexpr std::int64_t kMaxParts = 512;

  View input;
  View output;
  View reduced;
  int width = 1;
  bool terms_are_neighbours = false;
  int slices = 1;
  int parts = 1;
};

Pass first_pass(const Reduce& reduce) {
  View kept[] = {reduce.input, reduce.output};
  View reduced = reduce.input;
  kept[0].shape = reduce.output.shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (reduce.output.shape[axis] > 1) reduced.shape[axis] = 1;
  }
  merge_axes(kept);
  merge_axes({&reduced, 1});
  return {kept[0], kept[1], reduced, true};
}

class ReduceKernel final : public CudaKernel {
 public:
  explicit ReduceKernel(const Reduce& reduce) : kind_(reduce.kind), whole_(first_pass(reduce)) {}

  std::string name() const override { return "reduce"; }
  std::size_t scratch_bytes() const override {
    return whole_.parts > 1
               ? whole_.parts * whole_.output.count() * size_of(arithmetic_for(whole_.input.type))
               : 0;
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const std::int64_t divisor = kind_ == Reduce::Kind::Mean ? whole_.reduced.count() : 1;
    Arguments whole{kind_, divisor};
    whole.input = {dispatch, whole_.input};
    whole.along = {dispatch, whole_.reduced};
    whole.output = {dispatch, whole_.output};
    if (whole_.parts == 1) return whole_.launch(whole, stream);

    // The partial results lie as [part, output], in the scratch memory.
    Dispatch in_scratch;
    in_scratch.storages = {&dispatch.scratch, 1};
    const Shape& shape = whole_.output.shape;
    const View part{0, arithmetic_for(whole_.input.type), 0, shape, dense_strides(shape)};
    const View across{0, part.type, 0, {whole_.parts}, {part.count()}};

    Pass first = whole_;
    first.output = part;
    Arguments into_parts = whole;
    into_parts.divisor = 1;
    into_parts.output = {in_scratch, part};
    first.launch(into_parts, stream);
    whole.input = {in_scratch, part};
    whole.along = {in_scratch, across};
    Pass(part, whole_.output, across, false).launch(whole, stream);
  }

 private:
  Reduce::Kind kind_;
  Pass whole_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Reduce& reduce) { return std::make_unique<ReduceKernel>(reduce); }

}  // namespace impasto::cuda
