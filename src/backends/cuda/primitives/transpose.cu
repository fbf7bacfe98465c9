// Transposes through shared memory. A tile is read along the input's innermost axes, and written along the
// output's.
#include <bit>

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kTileShift = 12;
constexpr int kEachThread = (1 << kTileShift) / kBlockSize;
constexpr int kMinReadShift = 2;
constexpr int kMaxReadShift = 8;

/// The axes that make up one dimension of the tiles.
struct Side {
  IndexSpace space;
  std::int64_t input_strides[kMaxRank];
  std::int64_t output_strides[kMaxRank];
  int shift;  ///< The log2 of a tile's extent.
};

struct Arguments {
  const std::byte* input;
  std::byte* output;
  Side reading;
  Side writing;
  Divisor reading_tiles;
  OverflowFlag overflow;
};

/// The offsets of a tile's positions along one dimension. Positions past the end repeat the last one, which
/// is then copied several times, and needs no bounds checks.
template <int Shift>
struct SideTable {
  __device__ void fill(const Side& side, std::int64_t tile) {
    for (int i = threadIdx.x; i < 1 << side.shift; i += kBlockSize) {
      const std::int64_t position = std::min((tile << side.shift) + i, side.space.count - 1);
      input[i] = static_cast<int>(offset_of(side.space, position, side.input_strides));
      output[i] = static_cast<int>(offset_of(side.space, position, side.output_strides));
    }
  }

  int input[1 << Shift];
  int output[1 << Shift];
};

template <class From, class To>
__global__ void __launch_bounds__(kBlockSize) transpose_tiles(const __grid_constant__ Arguments copy) {
  __shared__ SideTable<kMaxReadShift> reading;
  __shared__ SideTable<kTileShift - kMinReadShift> writing;
  __shared__ To tile[(1 << kTileShift) + (1 << kMaxReadShift)];
  launch_dependents();
  std::int64_t index = blockIdx.x;
  reading.fill(copy.reading, copy.reading_tiles.divmod(index));
  writing.fill(copy.writing, index);
  // The padding avoids bank conflicts.
  const int pitch = (1 << copy.writing.shift) + max(kWarpSize >> copy.reading.shift, 1);
  __syncthreads();
  await_inputs();

  const int own = threadIdx.x & ((1 << copy.reading.shift) - 1);
  const auto other = [&](int i) { return (i * kBlockSize + threadIdx.x) >> copy.reading.shift; };
  const From* from = reinterpret_cast<const From*>(copy.input) + reading.input[own];
  From words[kEachThread];
#pragma unroll
  for (int i = 0; i < kEachThread; ++i) words[i] = from[writing.input[other(i)]];
#pragma unroll
  for (int i = 0; i < kEachThread; ++i) tile[own * pitch + other(i)] = moved<To>(words[i], copy.overflow);
  __syncthreads();

#pragma unroll
  for (int i = 0; i < kEachThread; ++i) {
    const int row = (i * kBlockSize + threadIdx.x) >> copy.writing.shift;
    const int column = (i * kBlockSize + threadIdx.x) & ((1 << copy.writing.shift) - 1);
    reinterpret_cast<To*>(copy.output)[reading.output[row] + writing.output[column]] =
        tile[row * pitch + column];
  }
}

int log2_up(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count - 1)); }

class TransposeKernel final : public CudaKernel {
 public:
  TransposeKernel(View from, View to, const AxisOrder& reading_axes)
      : from_(std::move(from)), to_(std::move(to)) {
    AxisOrder others = memory_order(to_);
    std::erase_if(others, [&](int axis) { return std::ranges::count(reading_axes, axis) > 0; });
    reading_ = side_of(reading_axes);
    writing_ = side_of(others);
    const int wanted = std::max(std::min(log2_up(reading_.space.count), kTileShift / 2),
                                kTileShift - log2_up(writing_.space.count));
    reading_.shift = std::clamp(wanted, kMinReadShift, kMaxReadShift);
    writing_.shift = kTileShift - reading_.shift;
  }

  std::string name() const override { return "transpose"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const auto tiles = [](const Side& side) { return divide_up(side.space.count, 1 << side.shift); };
    const Arguments copy{dispatch.address(from_),  dispatch.address(to_), reading_, writing_,
                         Divisor(tiles(reading_)), OverflowFlag(dispatch)};
    with_words(from_.type, to_.type, size_of(to_.type), [&](auto from, auto to) {
      if constexpr (sizeof(to) <= sizeof(std::uint64_t))
        launch_kernel(transpose_tiles<decltype(from), decltype(to)>,
                      {dim3(tiles(reading_) * tiles(writing_))}, stream, copy);
    });
  }

 private:
  Side side_of(const AxisOrder& axes) const {
    Side side{IndexSpace(permuted(to_, axes).shape)};
    std::ranges::copy(permuted(from_, axes).strides, side.input_strides);
    std::ranges::copy(permuted(to_, axes).strides, side.output_strides);
    return side;
  }

  View from_;
  View to_;
  Side reading_;
  Side writing_;
};

bool has_small_offsets(const View& view) {
  std::int64_t reach = 0;
  for (int axis = 0; axis < view.rank(); ++axis)
    reach += (view.shape[axis] - 1) * std::abs(view.strides[axis]);
  return reach <= std::numeric_limits<int>::max();
}

}  // namespace

std::unique_ptr<CudaKernel> make_transpose(const View& from, const View& to) {
  // Writes keep the output's innermost axes, up to a short run. Reads take the axes that lie inside those in
  // the input.
  constexpr std::int64_t kWrittenRun = 16;
  constexpr std::int64_t kReadRun = 64;
  int first_written = to.rank();
  for (std::int64_t run = 1; run < kWrittenRun && first_written > 0;) run *= to.shape[--first_written];

  AxisOrder order = memory_order(from);
  std::erase_if(order, [&](int axis) { return !varies_along(from, axis); });
  AxisOrder reading;
  for (std::int64_t run = 1; run < kReadRun && !order.empty() && order.back() < first_written;
       order.pop_back()) {
    reading.insert(reading.begin(), order.back());
    run *= to.shape[order.back()];
  }
  const bool repeats_along_rows = from.strides.back() == 0;
  // The cache serves short strides better, as from interleaved bytes to planes.
  const bool has_short_steps = std::abs(from.strides.back()) * size_of(from.type) <= 4;
  if (reading.empty() || repeats_along_rows || has_short_steps || to.count() < 1 << kTileShift ||
      !has_small_offsets(from) || !has_small_offsets(to))
    return nullptr;
  return std::make_unique<TransposeKernel>(from, to, reading);
}

}  // namespace impasto::cuda
