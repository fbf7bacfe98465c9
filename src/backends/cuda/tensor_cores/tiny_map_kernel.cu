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
      : conv_(conv), pixel_step_(kTinyThreads / conv.planes), first_pixel_(threadIdx.x / conv.planes) {
    const int plane = threadIdx.x % conv.planes;
    int index = 0;
    while (plane >= conv.end_planes[index]) ++index;
    source_ = conv.sources[index];
    channel_ = (plane - (index > 0 ? conv.end_planes[index - 1] : 0)) * kOctet;
    address_ = input + plane * kOctetBytes;
    if (first_pixel_ == 0) store_octet(address_of(conv.input_pixels), {});
    if (first_pixel_ >= pixel_step_) first_pixel_ = conv.input_pixels;
  }

  /// The octets are ready after the next barrier.
  __device__ void load() const {
    const bool exists = channel_ < source_.channels;
    const std::byte* plane = source_.pixels + image() * source_.image_bytes + (exists ? channel_ * 2 : 0);
#pragma unroll 2
    for (int pixel = first_pixel_; pixel < conv_.input_pixels; pixel += pixel_step_) {
      const int row = pixel * conv_.column_reciprocal >> 16;
      const int column = pixel - row * source_.columns;
      const std::byte* in_row = advanced(plane, row >> source_.upsample_shift, source_.row_bytes);
      copy_octet(address_of(pixel), advanced(in_row, column >> source_.upsample_shift, source_.column_bytes),
                 exists);
    }
    commit_copies();
    const OctetFactors factors(source_, channel_);
    await_copies(0);
    if (!exists || !source_.is_transformed) return;
#pragma unroll 2
    for (int pixel = first_pixel_; pixel < conv_.input_pixels; pixel += pixel_step_) {
      store_octet(address_of(pixel), factors.apply(load_octet(address_of(pixel)), RoundLeaky(source_)));
    }
  }

 private:
  __device__ SharedAddress address_of(int pixel) const { return address_ + pixel * conv_.pixel_bytes; }

  const TinyMapArguments& conv_;
  int pixel_step_;
  int first_pixel_;
  HaloSource source_;
  int channel_;
  SharedAddress address_;
};

/// A warp's products. Weights go from memory straight to registers, since no other warp needs them. A lane
/// takes whole octets of both factors, which only changes the order of the depth.
class TapProducts {
 public:
  /// Starts to fetch all of the weights, which no earlier kernel has to finish for.
  __device__ TapProducts(const TinyMapArguments& conv, SharedAddress input)
      : step_bytes_(kTinyStepPlanes * conv.plane_weight_bytes) {
    const TapShare& share = conv.shares[threadIdx.x / kWarpSize];
    const int plane = share.first_plane + lane() % kQuadLanes;
    warp_steps_ = divide_up(share.end_plane - share.first_plane, kTinyStepPlanes);
    own_steps_ = (share.end_plane - plane + kTinyStepPlanes - 1) / kTinyStepPlanes;
    upper_ = input + share.pixels[quad()] * conv.pixel_bytes + plane * kOctetBytes;
    lower_ = input + share.pixels[quad() + kTinyPixels / 2] * conv.pixel_bytes + plane * kOctetBytes;
    weights_ = advanced(advanced(conv.weights, share.first_weight + first_channel() + quad(), kOctetBytes),
                        plane, conv.plane_weight_bytes);
#pragma unroll
    for (int step = 0; step < kAhead; ++step) ahead_[step] = weights_of(step);
#pragma unroll 1
    for (int step = kAhead; step < own_steps_; ++step) prefetch(advanced(weights_, step, step_bytes_));
  }

  __device__ void run(WarpSums& result) {
    float sums[2][4] = {};  // Two chains of products, so that neither waits for the other.
#pragma unroll 1
    for (int first = 0; first < warp_steps_; first += kAhead) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        const uint4 upper = pixels_of(upper_, first + i);
        const uint4 lower = pixels_of(lower_, first + i);
        multiply_add(sums[0], {upper.x, lower.x, upper.y, lower.y}, ahead_[i].x, ahead_[i].y);
        multiply_add(sums[1], {upper.z, lower.z, upper.w, lower.w}, ahead_[i].z, ahead_[i].w);
        ahead_[i] = weights_of(first + i + kAhead);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      result[quad() + i / 2 * kTinyPixels / 2][lane() % kQuadLanes * 2 + i % 2] = sums[0][i] + sums[1][i];
  }

 private:
  static constexpr int kAhead = 8;

  __device__ uint4 weights_of(int step) const {
    return step < own_steps_ ? load_constant_octet(advanced(weights_, step, step_bytes_)) : uint4{};
  }

  __device__ uint4 pixels_of(SharedAddress first, int step) const {
    return step < own_steps_ ? load_octet(first + step * kTinyStepPlanes * kOctetBytes) : uint4{};
  }

  int step_bytes_;
  int warp_steps_;
  int own_steps_;
  SharedAddress upper_;
  SharedAddress lower_;
  const std::byte* weights_;
  uint4 ahead_[kAhead];
};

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
  if (moments.is_wanted()) moments.store_for_warp(image(), store.rows * store.columns);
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
