#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/factors.cuh"
#include "backends/cuda/tensor_cores/kernel/stored_moments.cuh"
#include "backends/cuda/tensor_cores/tiny_map.h"

namespace impasto::cuda {
namespace {

using WarpSums = float[kTinyPixels][kTinyChannels];

__device__ int first_channel() { return blockIdx.x * kTinyChannels; }

/// One thread's octets of the input: one plane of every so many pixels.
class InputShare {
 public:
  __device__ InputShare(const TinyMapArguments& conv, SharedAddress input)
      : conv_(conv),
        pixel_step_(kTinyThreads / conv.input.planes),
        first_pixel_(threadIdx.x / conv.input.planes) {
    const int plane = threadIdx.x % conv.input.planes;
    int index = 0;
    while (plane >= conv.end_planes[index]) ++index;
    source_ = conv.sources[index];
    channel_ = (plane - (index > 0 ? conv.end_planes[index - 1] : 0)) * kOctet;
    address_ = input + plane * kOctetBytes;
    if (threadIdx.x < conv.input.zeros()) store_octet(input + threadIdx.x * kOctetBytes, {});
  }

  /// The octets are ready after the next barrier.
  __device__ void load() const {
    const bool exists = channel_ < source_.channels;
    const std::byte* plane = source_.pixels + image() * source_.image_bytes + (exists ? channel_ * 2 : 0);
    for_each_octet([&](SharedAddress to, int row, int column) {
      const std::byte* in_row = advanced(plane, row >> source_.upsample_shift, source_.row_bytes);
      copy_octet(to, advanced(in_row, column >> source_.upsample_shift, source_.column_bytes), exists);
    });
    commit_copies();
    const OctetFactors factors(source_, channel_);
    await_copies(0);
    if (!exists || !source_.is_transformed) return;
    for_each_octet([&](SharedAddress at, int /*row*/, int /*column*/) {
      store_octet(at, factors.apply(load_octet(at), RoundLeaky(source_)));
    });
  }

 private:
  template <class Function>
  __device__ void for_each_octet(Function function) const {
    const TinyInput& input = conv_.input;
    if (first_pixel_ >= pixel_step_) return;
#pragma unroll 2
    for (int pixel = first_pixel_; pixel < input.rows * input.columns; pixel += pixel_step_) {
      const int row = pixel * conv_.column_reciprocal >> 16;
      const int column = pixel - row * input.columns;
      function(address_ + input.offset(row, column) * kOctetBytes, row, column);
    }
  }

  const TinyMapArguments& conv_;
  int pixel_step_;
  int first_pixel_;
  HaloSource source_;
  int channel_;
  SharedAddress address_;
};

/// A warp's products. Weights go from memory straight to registers, since no other warp needs them.
class TapProducts {
 public:
  /// Starts to fetch all of the weights, which no earlier kernel has to finish for.
  __device__ TapProducts(const TinyMapArguments& conv, SharedAddress input)
      : plane_bytes_(conv.plane_weight_bytes) {
    const TapShare& share = conv.shares[threadIdx.x / kWarpSize];
    steps_ = __shfl_sync(kAllLanes, share.steps, 0);  // So that the compiler knows the lanes to agree.
    pixels_ =
        input + (share.pixels[lane() % kTinyPixels] + share.first_plane + lane() / kTinyPixels) * kOctetBytes;
    const std::byte* first =
        advanced(advanced(conv.weights, share.first_weight + first_channel(), kOctetBytes), share.first_plane,
                 plane_bytes_);
    weights_ = first + lane() * sizeof(unsigned);
    fetch();
#pragma unroll 1
    for (int plane = kAhead * kTinyStepPlanes + quad(); plane < steps_ * kTinyStepPlanes;
         plane += kWarpSize / kQuadLanes)
      prefetch(advanced(first, plane, plane_bytes_) + lane() % kQuadLanes * kSectorBytes);
  }

  __device__ void run(WarpSums& result) {
    float sums[2][4] = {};  // Two chains of products, so that neither waits for the other.
#pragma unroll 1
    for (;;) {
      uint4 pixels = load_matrices(pixels_);
#pragma unroll
      for (int step = 0; step < kAhead; ++step) {
        if (step >= steps_) break;
        const uint4 next = load_matrices(pixels_ + (step + 1) * kStepBytes);
        multiply_add(sums[step % 2], pixels, ahead_[step][0], ahead_[step][1]);
        pixels = next;
      }
      if (steps_ <= kAhead) break;
      steps_ -= kAhead;
      pixels_ += kAhead * kStepBytes;
      fetch();
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      result[quad() + i / 2 * kTinyPixels / 2][lane() % kQuadLanes * 2 + i % 2] = sums[0][i] + sums[1][i];
  }

 private:
  static constexpr int kAhead = 32;
  static constexpr int kSectorBytes = 32;
  static constexpr int kStepBytes = kTinyStepPlanes * kOctetBytes;

  /// The weights of the next steps, all at once: a product would wait for every load that is under way.
  __device__ void fetch() {
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      if (step >= steps_) break;
#pragma unroll
      for (unsigned& pair : ahead_[step]) {
        pair = load_once(weights_);
        weights_ = advanced(weights_, 1, plane_bytes_);
      }
    }
  }

  int plane_bytes_;
  int steps_;  ///< That are left.
  SharedAddress pixels_;
  const std::byte* weights_;
  unsigned ahead_[kAhead][kTinyStepPlanes] = {};
};

/// What the end of the kernel reads would otherwise come from memory one after the other.
__device__ void warm_last_reads(const TinyMapArguments& conv) {
  const StoreArguments& store = conv.store;
  if (threadIdx.x >= store.row_phases * store.column_phases) return;
  touch(conv.bias + threadIdx.x * store.channels + first_channel());
  if (conv.norm.scale == nullptr) return;
  touch(conv.norm.gamma + first_channel() * conv.norm.gamma_stride);
  touch(conv.norm.beta + first_channel() * conv.norm.beta_stride);
}

/// One warp adds up four channels of all pixels, and stores them.
__device__ void finish_channels(const TinyMapArguments& conv, const WarpSums* sums, int own_channel) {
  const StoreArguments& store = conv.store;
  const int channel = first_channel() + own_channel;
  if (channel >= store.channels) return;
  StoredMoments moments(conv.norm, channel);
#pragma unroll 1
  for (int phase = lane() / kTinyPixels; phase < store.row_phases * store.column_phases;
       phase += kWarpSize / kTinyPixels) {
    const int pixel = lane() % kTinyPixels;
    const Patch patch = store_position(store, phase, pixel, conv.phase_columns, channel);
    if (patch.row >= store.rows || patch.column >= store.columns) continue;
    float values[kPlaceWidth];
    load_vector<kPlaceWidth>(conv.bias + phase * store.channels + channel, values);
#pragma unroll 4
    for (int warp = 0; warp < conv.phase_warps; ++warp) {
      float parts[kPlaceWidth];
      load_vector<kPlaceWidth>(&sums[phase * conv.phase_warps + warp][pixel][own_channel], parts);
      transform(values, parts, [](float a, float b) { return a + b; });
    }
    finish_values<kPlaceWidth>(store, image(), patch, values);
    moments.add(values, store.output.type);
  }
  if (moments.is_wanted()) moments.store_factors(moments.warp_totals(), image(), conv.pixel_share);
}

__global__ void __launch_bounds__(kTinyThreads, 1)
    convolve_tiny_map(const __grid_constant__ TinyMapArguments conv) {
  extern __shared__ __align__(128) std::byte shared[];
  release_next_kernel();
  auto* sums = reinterpret_cast<WarpSums*>(shared);
  const SharedAddress input = shared_address(shared) + kTinySumBytes;
  const int warp = threadIdx.x / kWarpSize;

  TapProducts products(conv, input);
  const InputShare share(conv, input);
  await_inputs();
  warm_last_reads(conv);
  share.load();
  __syncthreads();
  products.run(sums[warp]);
  __syncthreads();
  if (warp < kTinyChannels / kPlaceWidth) finish_channels(conv, sums, warp * kPlaceWidth);
}

}  // namespace

void launch_tiny_map(const TinyMapArguments& arguments, int images, int shared_limit, const Stream& stream) {
  const dim3 grid(divide_up(arguments.store.channels, kTinyChannels), 1, images);
  grant_shared_memory(convolve_tiny_map, shared_limit);
  launch_kernel(convolve_tiny_map, {grid, kTinyThreads, arguments.shared_bytes()}, stream, arguments);
}

}  // namespace impasto::cuda
