// The weight gradient (wgrad) of a convolution, as an implicit GEMM with split-K. M is the output channels, N
// is the weights' [row, column, input], and K is the pixels. Each block computes one tile over one split of
// the pixels, and a reduction kernel adds the splits in order.
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {
namespace {

constexpr int kStepPixels = 32;

/// A GEMM operand: an image in the GEMM's type, in which each group's channels are whole vectors of eight.
struct GemmOperand : ImageRef {
  int rows;
  int columns;
  int channels;  ///< The channels of one group, with their padding.
};

/// The grid is [N tile, split, group and M tile].
struct Arguments {
  GemmOperand input;
  GemmOperand gradient;
  ConvAxis rows;
  ConvAxis columns;
  Divisor pixel_columns;
  Divisor pixel_rows;
  std::int64_t pixels;
  std::int64_t split_pixels;  ///< The pixels in one split, a multiple of `kStepPixels`.
  int gemm_n;                 ///< The taps times the padded input channels of a group.
  int groups;
  int output_tiles;
  float* workspace;  ///< The split-K workspace, as [split, group, output, n] with all padding.

  __device__ int group() const { return blockIdx.z / output_tiles; }
  __device__ std::int64_t first_pixel() const { return blockIdx.y * split_pixels; }
  __device__ int gemm_k() const { return static_cast<int>(std::min(split_pixels, pixels - first_pixel())); }
  __device__ float* partial_sums(int output, int n) const {
    return workspace + ((std::int64_t{blockIdx.y} * groups + group()) * gradient.channels + output) * gemm_n +
           n;
  }
};

/// The input element that an N index reads, relative to the corner of a pixel's receptive field.
struct WgradTap {
  WgradTap() = default;
  __device__ WgradTap(const Arguments& wgrad, int n) : exists(n < wgrad.gemm_n) {
    const int tap = n / wgrad.input.channels;
    row = tap / wgrad.columns.taps * wgrad.rows.dilation - wgrad.rows.before;
    column = tap % wgrad.columns.taps * wgrad.columns.dilation - wgrad.columns.before;
    channel = wgrad.group() * wgrad.input.channels + n % wgrad.input.channels;
  }

  int row, column, channel;
  bool exists;
};

/// One pixel of the block's split. Its offsets are -1 where an operand is zero.
struct WgradPixel {
  __device__ WgradPixel(const Arguments& wgrad, int index) : exists(index < wgrad.gemm_k()) {
    std::int64_t rest = wgrad.first_pixel() + index;
    column = wgrad.pixel_columns.divmod(rest);
    row = wgrad.pixel_rows.divmod(rest);
    image = rest;
  }

  __device__ std::int64_t input(const Arguments& wgrad, const WgradTap& tap) const {
    const int y = row * wgrad.rows.stride + tap.row;
    const int x = column * wgrad.columns.stride + tap.column;
    const bool is_inside =
        exists && tap.exists && y >= 0 && y < wgrad.input.rows && x >= 0 && x < wgrad.input.columns;
    return is_inside ? wgrad.input.offset(image, y, x, tap.channel) : -1;
  }

  __device__ std::int64_t gradient(const Arguments& wgrad, int output) const {
    if (!exists || output >= wgrad.gradient.channels) return -1;
    return wgrad.gradient.offset(image, row, column, wgrad.group() * wgrad.gradient.channels + output);
  }

  int image, row, column;
  bool exists;
};

__global__ void __launch_bounds__(kBlockSize) wgrad_fp32(const __grid_constant__ Arguments wgrad) {
  using Quad = Fp32Tile::Quad;
  begin_item();
  const int first_output = blockIdx.z % wgrad.output_tiles * Fp32Tile::kSide;
  const int n = blockIdx.x * Fp32Tile::kSide + Fp32Tile::first_column();
  const WgradTap tap(wgrad, n);
  const auto* inputs = reinterpret_cast<const float*>(wgrad.input.data);
  const auto* gradients = reinterpret_cast<const float*>(wgrad.gradient.data);

  Fp32Tile tile;
  tile.multiply(
      wgrad.gemm_k(),
      [&](int pixel) {
        Quad quad;
#pragma unroll
        for (int i = 0; i < Fp32Tile::kQuad; ++i) {
          const std::int64_t at =
              WgradPixel(wgrad, pixel + i).gradient(wgrad, first_output + Fp32Tile::fetched_row());
          quad.at[i] = at >= 0 ? gradients[at] : 0;
        }
        return quad;
      },
      [&](int pixel) {
        const std::int64_t at = WgradPixel(wgrad, pixel).input(wgrad, tap);
        return at >= 0 ? *reinterpret_cast<const Quad*>(inputs + at) : Quad{};
      });
#pragma unroll
  for (int i = 0; i < Fp32Tile::kQuad * Fp32Tile::kQuad; ++i) {
    const int output = first_output + Fp32Tile::first_row() + i / Fp32Tile::kQuad;
    if (output < wgrad.gradient.channels && tap.exists)
      wgrad.partial_sums(output, n)[i % Fp32Tile::kQuad] = tile.acc[i];
  }
}

constexpr int kWarps = 4;
constexpr int kWarpN = 32;
constexpr int kTileN = kWarps * kWarpN;

/// One pipeline stage of both operands, as [pixel, half8]. The odd pitch keeps eight pixels in different
/// banks.
template <int Outputs>
struct Stage {
  static constexpr int kPixelThreads = kWarps * kWarpSize / kStepPixels;
  static constexpr int kThreadTaps = kTileN / kHalf8Width / kPixelThreads;

  __device__ static int own_vector(int i) { return threadIdx.x % kPixelThreads + i * kPixelThreads; }

  __device__ void fetch(const Arguments& wgrad, int step, const WgradTap (&taps)[kThreadTaps],
                        int first_output) {
    const int row = threadIdx.x / kPixelThreads;
    const WgradPixel pixel(wgrad, step * kStepPixels + row);
    const auto copy = [](uint4& to, const GemmOperand& from, std::int64_t at) {
      copy_half8(shared_address(&to), from.data + std::max<std::int64_t>(at, 0) * sizeof(__half), at >= 0);
    };
#pragma unroll
    for (int i = 0; i < kThreadTaps; ++i)
      copy(inputs[row][own_vector(i)], wgrad.input, pixel.input(wgrad, taps[i]));
#pragma unroll
    for (int i = 0; i < divide_up(Outputs / kHalf8Width, kPixelThreads); ++i) {
      if (own_vector(i) < Outputs / kHalf8Width)
        copy(gradients[row][own_vector(i)], wgrad.gradient,
             pixel.gradient(wgrad, first_output + own_vector(i) * kHalf8Width));
    }
  }

  /// Runs the stage's MMAs. Each warp takes all outputs and its own part of N.
  __device__ void multiply(float (&acc)[Outputs / 16][kWarpN / kHalf8Width][4]) const {
    const int lane = threadIdx.x % kWarpSize;
    const int first_vector = threadIdx.x / kWarpSize * kWarpN / kHalf8Width;
#pragma unroll
    for (int first = 0; first < kStepPixels; first += 16) {
      uint4 patches[kWarpN / 16];
#pragma unroll
      for (int i = 0; i < kWarpN / 16; ++i)
        patches[i] = load_transposed_matrices(
            shared_address(&inputs[first + lane % 16][first_vector + 2 * i + lane / 16]));
#pragma unroll
      for (int m = 0; m < Outputs / 16; ++m) {
        const uint4 outputs = load_transposed_matrices(
            shared_address(&gradients[first + lane / 16 * 8 + lane % 8][2 * m + lane / 8 % 2]));
#pragma unroll
        for (int i = 0; i < kWarpN / 16; ++i) {
          multiply_add(acc[m][2 * i], outputs, patches[i].x, patches[i].y);
          multiply_add(acc[m][2 * i + 1], outputs, patches[i].z, patches[i].w);
        }
      }
    }
  }

  uint4 inputs[kStepPixels][kTileN / kHalf8Width + 1];
  uint4 gradients[kStepPixels][Outputs / kHalf8Width + 1];
};

template <int Outputs>
__global__ void __launch_bounds__(kWarps* kWarpSize) wgrad_fp16(const __grid_constant__ Arguments wgrad) {
  constexpr int kStages = 3;
  __shared__ Stage<Outputs> stages[kStages];
  launch_dependents();
  const int first_output = blockIdx.z % wgrad.output_tiles * Outputs;
  WgradTap taps[Stage<Outputs>::kThreadTaps];
#pragma unroll
  for (int i = 0; i < Stage<Outputs>::kThreadTaps; ++i)
    taps[i] = WgradTap(wgrad, blockIdx.x * kTileN + Stage<Outputs>::own_vector(i) * kHalf8Width);
  const int steps = divide_up(wgrad.gemm_k(), kStepPixels);
  const auto fetch = [&](int step) {
    if (step < steps) stages[step % kStages].fetch(wgrad, step, taps, first_output);
    commit_copies();
  };
  await_inputs();

  float acc[Outputs / 16][kWarpN / kHalf8Width][4] = {};
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    await_copies(kStages - 2);
    __syncthreads();
    fetch(step + kStages - 1);
    stages[step % kStages].multiply(acc);
  }

  const int lane = threadIdx.x % kWarpSize;
  const int first_n = blockIdx.x * kTileN + threadIdx.x / kWarpSize * kWarpN + lane % 4 * 2;
#pragma unroll
  for (int half = 0; half < Outputs / 8; ++half) {
#pragma unroll
    for (int vector = 0; vector < kWarpN / kHalf8Width; ++vector) {
      const int output = first_output + half * 8 + lane / 4;
      const int n = first_n + vector * kHalf8Width;
      const float* pair = acc[half / 2][vector] + half % 2 * 2;
      if (output < wgrad.gradient.channels && n < wgrad.gemm_n)
        *reinterpret_cast<float2*>(wgrad.partial_sums(output, n)) = {pair[0], pair[1]};
    }
  }
}

/// The arguments for rewriting an image as a dense `GemmOperand`, with one thread for each eight channels.
struct RepackArguments {
  ImageRef from;
  int channels;  ///< The channels of one group.
  Divisor vectors;
  Divisor groups;
  Divisor columns;
  Divisor rows;
  std::int64_t count;
  std::byte* to;
  DataType type;
  OverflowFlag overflow;
};

__global__ void __launch_bounds__(kBlockSize) repack(const __grid_constant__ RepackArguments image) {
  const std::int64_t index = begin_item();
  if (index >= image.count) return;
  std::int64_t rest = index;
  const int first = image.vectors.divmod(rest) * kHalf8Width;
  const int group = image.groups.divmod(rest);
  const int column = image.columns.divmod(rest);
  const int row = image.rows.divmod(rest);
  float values[kHalf8Width];
#pragma unroll
  for (int i = 0; i < kHalf8Width; ++i) {
    const std::int64_t at = image.from.offset(rest, row, column, group * image.channels + first + i);
    values[i] = first + i < image.channels ? load_as_float(image.from.data, image.from.type, at) : 0;
  }
  image.overflow.watch(image.type, values);
  store_floats<kHalf8Width>(image.to, image.type, index * kHalf8Width, values);
}

/// The arguments of the split-K reduction, which has one thread for each weight.
struct ReductionArguments {
  const float* workspace;
  int split_count;
  std::int64_t split_floats;
  Divisor inputs;
  Divisor taps;
  Divisor outputs;
  std::int64_t count;
  float* filter;
};

__global__ void __launch_bounds__(kBlockSize)
    reduce_splits(const __grid_constant__ ReductionArguments reduction) {
  const std::int64_t index = begin_item();
  if (index >= reduction.count) return;
  std::int64_t group = index;
  const std::int64_t input = reduction.inputs.divmod(group);
  const std::int64_t tap = reduction.taps.divmod(group);
  const std::int64_t output = reduction.outputs.divmod(group);
  const float* first =
      reduction.workspace + input +
      ((group * round_up(reduction.outputs.value, kHalf8Width) + output) * reduction.taps.value + tap) *
          round_up(reduction.inputs.value, kHalf8Width);
  float sum = 0;
#pragma unroll 16
  for (int split = 0; split < reduction.split_count; ++split) sum += first[split * reduction.split_floats];
  reduction.filter[index] = sum;
}

/// The scratch memory holds the split-K workspace, and then the operands that had to be repacked.
class BackwardWeightsKernel final : public CudaKernel {
 public:
  BackwardWeightsKernel(const ConvBackwardWeights& wgrad, const Gpu& gpu, DataType type)
      : wgrad_(wgrad), type_(type) {
    constexpr std::int64_t kMinSteps = 8;  // A split needs this many k-steps to repay its reduction.
    constexpr int kBlocksPerMultiprocessor = 3;
    const std::int64_t tiles = std::int64_t{n_tiles()} * output_tiles() * wgrad.groups();
    const std::int64_t splits =
        std::max<std::int64_t>(kBlocksPerMultiprocessor * gpu.multiprocessors / tiles, 1);
    split_pixels_ = std::max(divide_up(wgrad.pixels(), splits * kStepPixels), kMinSteps) * kStepPixels;
  }

  std::string name() const override { return type_ == DataType::Float16 ? "mma wgrad" : "fp32 wgrad"; }
  std::size_t scratch_bytes() const override {
    return workspace_bytes() + copy_bytes(wgrad_.input) + copy_bytes(wgrad_.gradient);
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    std::byte* scratch = dispatch.scratch.address();
    std::byte* copies = scratch + workspace_bytes();
    const Arguments wgrad{operand(dispatch, wgrad_.input, copies, stream),
                          operand(dispatch, wgrad_.gradient, copies + copy_bytes(wgrad_.input), stream),
                          wgrad_.rows,
                          wgrad_.columns,
                          Divisor(wgrad_.columns.output),
                          Divisor(wgrad_.rows.output),
                          wgrad_.pixels(),
                          split_pixels_,
                          gemm_n(),
                          wgrad_.groups(),
                          output_tiles(),
                          reinterpret_cast<float*>(scratch)};
    const dim3 grid(n_tiles(), splits(), output_tiles() * wgrad_.groups());
    if (type_ == DataType::Float32) {
      launch_kernel(wgrad_fp32, {grid}, stream, wgrad);
    } else {
      launch_kernel(tile_outputs() == 16   ? wgrad_fp16<16>
                    : tile_outputs() == 32 ? wgrad_fp16<32>
                                           : wgrad_fp16<64>,
                    {grid, kWarps * kWarpSize}, stream, wgrad);
    }
    const std::int64_t count = wgrad_.output.count();
    launch_kernel(reduce_splits, one_thread_each(count), stream,
                  {wgrad.workspace, splits(), split_floats(), Divisor(wgrad_.group_inputs()), Divisor(taps()),
                   Divisor(wgrad_.group_outputs()), count, dispatch.address<float>(wgrad_.output)});
  }

 private:
  int channels_of(const View& image) const {
    return static_cast<int>(image.shape[Channel]) / wgrad_.groups();
  }
  int taps() const { return wgrad_.rows.taps * wgrad_.columns.taps; }
  int gemm_n() const { return taps() * round_up(wgrad_.group_inputs(), kHalf8Width); }
  int tile_outputs() const {
    if (type_ == DataType::Float32) return Fp32Tile::kSide;
    return wgrad_.group_outputs() <= 16 ? 16 : wgrad_.group_outputs() <= 32 ? 32 : 64;
  }
  int output_tiles() const { return divide_up(wgrad_.group_outputs(), tile_outputs()); }
  int n_tiles() const { return divide_up(gemm_n(), type_ == DataType::Float32 ? Fp32Tile::kSide : kTileN); }
  int splits() const { return static_cast<int>(divide_up(wgrad_.pixels(), split_pixels_)); }
  std::int64_t split_floats() const {
    return std::int64_t{wgrad_.groups()} * round_up(wgrad_.group_outputs(), kHalf8Width) * gemm_n();
  }
  std::size_t workspace_bytes() const { return splits() * split_floats() * sizeof(float); }

  /// Returns the size of an operand's repacked copy, or 0 if it is read in place.
  std::size_t copy_bytes(const View& image) const {
    const bool is_ready = image.type == type_ && has_vectors(image, kHalf8Width) &&
                          channels_of(image) % kHalf8Width == 0 && std::ranges::min(image.strides) >= 0;
    return is_ready ? 0
                    : image.count() / channels_of(image) * round_up(channels_of(image), kHalf8Width) *
                          size_of(type_);
  }

  GemmOperand operand(const Dispatch& dispatch, const View& image, std::byte* copy,
                      const Stream& stream) const {
    const Shape& shape = image.shape;
    GemmOperand result{{dispatch, image},
                       static_cast<int>(shape[Row]),
                       static_cast<int>(shape[Column]),
                       round_up(channels_of(image), kHalf8Width)};
    const auto vectors = static_cast<std::int64_t>(copy_bytes(image) / size_of(type_) / kHalf8Width);
    if (vectors == 0) return result;
    launch_kernel(
        repack, one_thread_each(vectors), stream,
        {result, channels_of(image), Divisor(result.channels / kHalf8Width), Divisor(wgrad_.groups()),
         Divisor(shape[Column]), Divisor(shape[Row]), vectors, copy, type_, OverflowFlag(dispatch)});
    result.data = copy;
    result.channel_stride = 1;
    result.column_stride = std::int64_t{result.channels} * wgrad_.groups();
    result.row_stride = result.column_stride * shape[Column];
    result.batch_stride = result.row_stride * shape[Row];
    return result;
  }

  ConvBackwardWeights wgrad_;
  DataType type_;
  std::int64_t split_pixels_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_conv_backward_weights(const ConvBackwardWeights& wgrad, const Gpu& gpu,
                                                   Precision precision) {
  return std::make_unique<BackwardWeightsKernel>(
      wgrad, gpu, precision == Precision::Fp16 ? DataType::Float16 : DataType::Float32);
}

}  // namespace impasto::cuda
