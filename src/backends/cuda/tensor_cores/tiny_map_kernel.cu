#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/prologue.cuh"
#include "backends/cuda/tensor_cores/kernel/stored_moments.cuh"
#include "backends/cuda/tensor_cores/tiny_map.h"

namespace impasto::cuda {
namespace {

using WarpPartialSums = float[kTinyPixels][kTinyChannels];

constexpr int kPair = 2;
/// The register limit lets a block start, and prefetch its weights, beside a block of a split-K reduction.
constexpr int kRegisters = ((1 << 16) - kSplitKThreads * kSplitKRegisters) / kTinyThreads;

/// Returns the output channel at one of the block's eight positions.
__device__ int channel_at(const TinyMapArguments& conv, int position) {
  return conv.weight_order.column_at(blockIdx.x * kTinyChannels + position);
}

/// Loads one thread's part of the input: one plane of evenly spaced pixels.
class InputLoader {
 public:
  __device__ InputLoader(const TinyMapArguments& conv, SharedAddress input)
      : conv_(conv),
        pixel_step_(kTinyThreads / conv.input.planes),
        first_pixel_(threadIdx.x / conv.input.planes) {
    const int plane = threadIdx.x % conv.input.planes;
    int index = 0;
    while (plane >= conv.end_planes[index]) ++index;
    source_ = conv.sources[index];
    channel_ = (plane - (index > 0 ? conv.end_planes[index - 1] : 0)) * kHalf8Width;
    address_ = input + plane * kHalf8Bytes;
    if (threadIdx.x < conv.input.zeros()) store_half8(input + threadIdx.x * kHalf8Bytes, {});
  }

  /// Loads the vectors and applies the prologue. They are visible after the next barrier.
  __device__ void load() const {
    const bool exists = channel_ < source_.channels;
    const std::byte* plane = source_.pixels + image() * source_.image_bytes + (exists ? channel_ * 2 : 0);
    for_each_half8([&](SharedAddress to, int row, int column) {
      const std::byte* in_row = advanced(plane, row >> source_.upsample_shift, source_.row_bytes);
      copy_half8(to, advanced(in_row, column >> source_.upsample_shift, source_.column_bytes), exists);
    });
    commit_copies();
    const Half8ScaleShift factors(source_, channel_);
    await_copies(0);
    if (!exists || !source_.is_transformed) return;
    for_each_half8([&](SharedAddress at, int /*row*/, int /*column*/) {
      store_half8(at, factors.apply(load_half8(at), RoundLeaky(source_)));
    });
  }

 private:
  template <class Function>
  __device__ void for_each_half8(Function function) const {
    const TinyInput& input = conv_.input;
    if (first_pixel_ >= pixel_step_) return;
#pragma unroll 2
    for (int pixel = first_pixel_; pixel < input.rows * input.columns; pixel += pixel_step_) {
      const int row = pixel * conv_.column_reciprocal >> 16;
      const int column = pixel - row * input.columns;
      function(address_ + input.offset(row, column) * kHalf8Bytes, row, column);
    }
  }

  const TinyMapArguments& conv_;
  int pixel_step_;
  int first_pixel_;
  HaloSource source_;
  int channel_;
  SharedAddress address_;
};

/// One warp's MMAs. No other warp needs its weights, so they go from global memory straight to registers.
/// Those that do not fit wait in the warp's stash in shared memory or, failing that, in the L2 cache.
template <int Pixels>
class TapMma {
 public:
  /// Starts to load all of the weights, which do not depend on any earlier kernel.
  __device__ TapMma(const TinyMapArguments& conv, SharedAddress stashes, SharedAddress input)
      : plane_bytes_(conv.plane_weight_bytes) {
    const TapSlice& slice = conv.slices[threadIdx.x / kWarpSize];
    steps_ = uniform(slice.steps);
    pixels_ = input + (slice.pixels[lane() % Pixels] + slice.first_plane + lane() / Pixels % 2) * kHalf8Bytes;
    const auto weights_at = [&](int plane, int position) {
      const int half8 = conv.weight_order.position_of(slice.first_weight + channel_at(conv, position));
      return advanced(advanced(conv.weights, half8, kHalf8Bytes), slice.first_plane + plane, plane_bytes_);
    };
    weights_ = weights_at(0, quad()) + lane() % kQuadLanes * sizeof(unsigned);
    fetch();

    const int planes = (steps_ - kAhead) * kTinyStepPlanes;
    const std::byte* rest = weights_at(kAhead * kTinyStepPlanes, lane() % kTinyChannels);
    stash_ = conv.stash_bytes > 0
                 ? stashes + threadIdx.x / kWarpSize * conv.stash_bytes + lane() * kHalf8Bytes
                 : 0;
#pragma unroll 4
    for (int plane = lane() / kTinyChannels; plane < planes; plane += kWarpSize / kTinyChannels) {
      const std::byte* half8 = advanced(rest, plane, plane_bytes_);
      const SharedAddress to = stash_ + (plane - lane() / kTinyChannels) * kTinyChannels * kHalf8Bytes;
      stash_ != 0 ? copy_half8<Reads::Once>(to, half8, true) : prefetch(half8);
    }
  }

  __device__ void run(WarpPartialSums& result) {
    float acc[2][4] = {};  // Two sets of accumulators keep consecutive MMAs independent.
#pragma unroll 1
    for (;;) {
      uint4 pixels = load_pixels(0);
#pragma unroll
      for (int step = 0; step < kAhead; ++step) {
        if (step >= steps_) break;
        const uint4 next = load_pixels(step + 1);
        multiply_add(acc[step % 2], pixels, ahead_[step][0], ahead_[step][1]);
        pixels = next;
      }
      if (steps_ <= kAhead) break;
      steps_ -= kAhead;
      pixels_ += kAhead * kStepBytes;
      stash_ != 0 ? unstash() : fetch();
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      result[quad() + i / 2 * kTinyPixels / 2][lane() % kQuadLanes * 2 + i % 2] = acc[0][i] + acc[1][i];
  }

 private:
  static constexpr int kAhead = kTinyHeldSteps;
  static constexpr int kStepBytes = kTinyStepPlanes * kHalf8Bytes;

  /// Loads the weights of the next k-steps all at once, since an MMA would wait for every load in flight. To
  /// save branches, the last k-step is repeated up to a multiple of four.
  __device__ void fetch() {
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      if (step % 4 == 0 && step >= steps_) break;
      ahead_[step][0] = load_once(weights_);
      ahead_[step][1] = load_once(advanced(weights_, 1, plane_bytes_));
      weights_ = advanced(weights_, step + 1 < steps_ ? kTinyStepPlanes : 0, plane_bytes_);
    }
  }

  /// Loads the A fragment. That is most of a k-step's time, so with few pixels only half of it is loaded.
  __device__ uint4 load_pixels(int step) const {
    if constexpr (Pixels == kTinyPixels) return load_matrices(pixels_ + step * kStepBytes);
    const uint2 upper = load_two_matrices(pixels_ + step * kStepBytes);
    return {upper.x, 0, upper.y, 0};
  }

  /// Loads weights from the stash, which arrives together with the input. An odd number of k-steps reads
  /// slightly past its end.
  __device__ void unstash() {
#pragma unroll
    for (int step = 0; step < kAhead; step += 2, stash_ += 2 * kTinyStepBytes) {
      if (step >= steps_) break;
      const uint4 weights = load_matrices(stash_);
      ahead_[step][0] = weights.x;
      ahead_[step][1] = weights.y;
      ahead_[step + 1][0] = weights.z;
      ahead_[step + 1][1] = weights.w;
    }
  }

  int plane_bytes_;
  SharedAddress stash_;  ///< It is zero if there is no stash.
  int steps_;            ///< The k-steps that remain.
  SharedAddress pixels_;
  const std::byte* weights_;
  /// The weights are left uninitialised, because the compiler would write the zeros again at each exit from
  /// `fetch`.
  unsigned ahead_[kAhead][kTinyStepPlanes];
};

/// Prefetches the epilogue's parameters, which would otherwise be loaded from memory one after the other.
__device__ void prefetch_epilogue_parameters(const TinyMapArguments& conv) {
  const EpilogueArguments& store = conv.store;
  const int channel = channel_at(conv, threadIdx.x % kTinyChannels);
  const int phase = threadIdx.x / kTinyChannels;
  if (phase >= store.row_phases * store.column_phases || channel >= store.channels) return;
  prefetch_l1(conv.bias + phase * store.channels + channel);
  if (conv.norm.scale == nullptr) return;
  prefetch_l1(conv.norm.gamma + channel * conv.norm.gamma_stride);
  prefetch_l1(conv.norm.beta + channel * conv.norm.beta_stride);
}

/// Each warp reduces two channels of all pixels, applies the epilogue and stores them. Each half-warp takes
/// every other phase.
class ChannelEpilogue {
 public:
  __device__ explicit ChannelEpilogue(const TinyMapArguments& conv) : conv_(conv) {
    if (!has_channels()) return;
#pragma unroll
    for (int round = 0; round < kRounds; ++round)
      results_[round] = {conv.store, image(),
                         store_position(conv.store, phase(round), pixel(), conv.phase_columns, channel())};
  }

  __device__ void run(const WarpPartialSums* partial_sums) const {
    const EpilogueArguments& store = conv_.store;
    if (!has_channels()) return;
    StoredMoments<kPair> moments(conv_.norm, channel());
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      const PixelEpilogue<kPair> result = round == 0 ? results_[0] : results_[1];
      if (phase(round) >= store.row_phases * store.column_phases || !result.is_inside(store)) continue;
      float values[kPair];
      load_vector<kPair>(conv_.bias + phase(round) * store.channels + channel(), values);
#pragma unroll 4
      for (int warp = 0; warp < conv_.phase_warps; ++warp) {
        float parts[kPair];
        load_vector<kPair>(&partial_sums[phase(round) * conv_.phase_warps + warp][pixel()][position()],
                           parts);
        transform(values, parts, [](float a, float b) { return a + b; });
      }
      result.apply_and_store(store, image(), values);
      moments.add(values, store.output.type);
    }
    if (moments.is_wanted()) moments.store_factors(moments.warp_totals(), image(), conv_.inverse_pixels);
  }

 private:
  static constexpr int kRounds = kTinyPhases * kTinyPixels / kWarpSize;

  __device__ static int position() { return threadIdx.x / kWarpSize * kPair; }
  __device__ int channel() const { return channel_at(conv_, position()); }
  __device__ static int pixel() { return lane() % kTinyPixels; }
  __device__ static int phase(int round) { return (round * kWarpSize + lane()) / kTinyPixels; }
  __device__ bool has_channels() const {
    return position() < kTinyChannels && channel() < conv_.store.channels;
  }

  const TinyMapArguments& conv_;
  PixelEpilogue<kPair> results_[kRounds];
};

template <int Pixels>
__global__ void IMPASTO_MAX_REGISTERS(kRegisters, kTinyThreads)
    convolve_tiny_map(const __grid_constant__ TinyMapArguments conv) {
  extern __shared__ __align__(128) std::byte shared[];
  launch_dependents();
  auto* partial_sums = reinterpret_cast<WarpPartialSums*>(shared);
  const SharedAddress input = shared_address(shared) + conv.input_start();

  TapMma<Pixels> mma(conv, shared_address(shared) + kTinyPartialSumBytes, input);
  const InputLoader loader(conv, input);
  const ChannelEpilogue epilogue(conv);
  await_inputs();
  prefetch_epilogue_parameters(conv);
  loader.load();
  __syncthreads();
  mma.run(partial_sums[threadIdx.x / kWarpSize]);
  __syncthreads();
  epilogue.run(partial_sums);
}

}  // namespace

void launch_tiny_map(const TinyMapArguments& arguments, int images, int shared_limit, const Stream& stream) {
  const int channels = round_up(arguments.store.channels, static_cast<int>(arguments.weight_order.group()));
  const auto kernel = arguments.phase_pixels > kTinyPixels / 2 ? convolve_tiny_map<kTinyPixels>
                                                               : convolve_tiny_map<kTinyPixels / 2>;
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, {dim3(channels / kTinyChannels, 1, images), kTinyThreads, arguments.shared_bytes()},
                stream, arguments);
}

}  // namespace impasto::cuda
