// Top-k as a merge sort. Each line is padded to a power of two and cut into runs. Blocks sort those, and
// further launches merge them in pairs. Every stage keeps only the first k entries of a run.
#include <bit>
#include <utility>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"
#include "graph/ranking.h"

namespace impasto::cuda {
namespace {

constexpr int kBlockEntries = 2 * kBlockSize;

/// Sorted runs, as [line, run, entry].
struct Runs {
  Ranked* entries;
  std::int64_t in_line;
  std::int64_t kept;
};

struct Arguments {
  IndexSpace lines;
  StridedRef output;
  StridedRef input;
  std::int64_t output_step;
  std::int64_t input_step;
  std::int64_t length;
  bool largest;
  int first_length;  ///< The length of the runs that blocks sort.
  Runs from;
  Runs to;  ///< With one run in each line, the entries go to the output instead.

  __device__ void place(std::int64_t run, std::int64_t rank, const Ranked& entry) const {
    if (rank >= to.kept) return;
    if (to.in_line > 1) {
      to.entries[run * to.kept + rank] = entry;
    } else {
      reinterpret_cast<std::int64_t*>(
          output.data)[offset_of(lines, run, output.strides) + rank * output_step] = entry.position;
    }
  }
};

__device__ Ranked load_entry(const Arguments& top, std::int64_t line, std::int64_t position) {
  if (line >= top.lines.count || position >= top.length) return {~std::uint64_t{0}, position};
  const std::int64_t offset = offset_of(top.lines, line, top.input.strides) + position * top.input_step;
  return with_any_type(top.input.type, [&](auto zero) {
    using Stored = decltype(zero);
    using Key = std::conditional_t<std::is_integral_v<Stored>, Stored, double>;
    return ranked(load_as<Key, Stored>(top.input.data, offset), position, top.largest);
  });
}

/// Sorts runs with Batcher's bitonic network, in the form in which every comparison points the same way.
__global__ void __launch_bounds__(kBlockSize) sort_runs(const __grid_constant__ Arguments top) {
  __shared__ Ranked entries[kBlockEntries];
  begin_item();
  const std::int64_t first = std::int64_t{blockIdx.x} * kBlockEntries;
  const std::int64_t padded = top.to.in_line * top.first_length;
  for (int i = threadIdx.x; i < kBlockEntries; i += kBlockSize)
    entries[i] = load_entry(top, (first + i) / padded, (first + i) % padded);
  __syncthreads();
  for (int half = 1; half < top.first_length; half *= 2) {
    for (int distance = half; distance > 0; distance /= 2) {
      const int lower = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
      const int upper = lower ^ (distance == half ? 2 * half - 1 : distance);
      if (const Ranked a = entries[lower], b = entries[upper]; b < a) {
        entries[lower] = b;
        entries[upper] = a;
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < kBlockEntries && first + i < top.lines.count * padded; i += kBlockSize)
    top.place((first + i) / top.first_length, i % top.first_length, entries[i]);
}

/// Merges pairs of runs. An entry's new rank is its own plus the number of entries of the other run that
/// precede it.
__global__ void __launch_bounds__(kBlockSize) merge_runs(const __grid_constant__ Arguments top) {
  const std::int64_t item = begin_item();
  const std::int64_t run = item / top.from.kept;
  if (run >= top.lines.count * top.from.in_line) return;
  const Ranked entry = top.from.entries[item];
  const Ranked* other = top.from.entries + (run ^ 1) * top.from.kept;
  std::int64_t before = 0;
  for (std::int64_t end = top.from.kept; before < end;) {
    const std::int64_t middle = (before + end) / 2;
    if (other[middle] < entry) {
      before = middle + 1;
    } else {
      end = middle;
    }
  }
  top.place(run / 2, item % top.from.kept + before, entry);
}

class TopKKernel final : public CudaKernel {
 public:
  explicit TopKKernel(const TopK& top)
      : top_(top),
        lines_(leading_axes({top.output, top.input}, 1)),
        padded_(std::bit_ceil<std::uint64_t>(top.input.shape.back())),
        first_length_(std::min<std::int64_t>(padded_, kBlockEntries)) {}

  std::string name() const override { return "sort and merge"; }
  std::size_t scratch_bytes() const override {
    return padded_ > first_length_ ? 2 * entries(runs_of(first_length_)) * sizeof(Ranked) : 0;
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    Arguments top{IndexSpace(lines_[0].shape),
                  {dispatch, lines_[0]},
                  {dispatch, lines_[1]},
                  top_.output.strides.back(),
                  top_.input.strides.back(),
                  top_.input.shape.back(),
                  top_.largest,
                  static_cast<int>(first_length_)};
    top.to = runs_of(first_length_);
    top.to.entries = reinterpret_cast<Ranked*>(dispatch.scratch.address());
    Ranked* spare = top.to.entries + entries(top.to);
    launch_kernel(sort_runs, {dim3(divide_up(top.lines.count * padded_, kBlockEntries))}, stream, top);
    for (std::int64_t length = 2 * first_length_; length <= padded_; length *= 2) {
      top.from = std::exchange(top.to, runs_of(length));
      top.to.entries = std::exchange(spare, top.from.entries);
      launch_kernel(merge_runs, one_thread_each(entries(top.from)), stream, top);
    }
  }

 private:
  Runs runs_of(std::int64_t length) const {
    return {nullptr, padded_ / length, std::min(length, top_.output.shape.back())};
  }
  std::int64_t entries(const Runs& runs) const { return lines_[0].count() * runs.in_line * runs.kept; }

  TopK top_;
  std::vector<View> lines_;
  std::int64_t padded_;
  std::int64_t first_length_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const TopK& top) { return std::make_unique<TopKKernel>(top); }

}  // namespace impasto::cuda
