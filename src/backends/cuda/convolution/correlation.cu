// A filter's gradient, as a matrix product over pixels: [output, pixel] times [pixel, term], where the terms
// are the filter's [row, column, input]. Each block sums one tile over a share of the pixels, and a last
// kernel adds the shares in order.
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {
namespace {

constexpr int kStepPixels = 32;

/// An image in which each group's channels are whole octets of the product's type.
struct Factor : ImageRef {
  int rows;
  int columns;
  int channels;  ///< Of a group, padding included.
};

/// The grid is [tile of terms, share, group and tile of outputs].
struct Arguments {
  Factor input;
  Factor gradient;
  ConvAxis rows;
  ConvAxis columns;
  Divisor pixel_columns;
  Divisor pixel_rows;
  std::int64_t pixels;
  std::int64_t share_pixels;  ///< Whole steps.
  int terms;                  ///< With the padding of the input.
  int groups;
  int output_tiles;
  float* shares;  ///< [share, group, output, term], all padded.

  __device__ int group() const { return blockIdx.z / output_tiles; }
  __device__ std::int64_t first_pixel() const { return blockIdx.y * share_pixels; }
  __device__ int depth() const { return static_cast<int>(std::min(share_pixels, pixels - first_pixel())); }
  __device__ float* sums(int output, int term) const {
    return shares + ((std::int64_t{blockIdx.y} * groups + group()) * gradient.channels + output) * terms +
           term;
  }
};

/// Where a term lies from the corner of a pixel's window.
struct Tap {
  Tap() = default;
  __device__ Tap(const Arguments& sums, int term) : exists(term < sums.terms) {
    const int tap = term / sums.input.channels;
    row = tap / sums.columns.taps * sums.rows.dilation - sums.rows.before;
    column = tap % sums.columns.taps * sums.columns.dilation - sums.columns.before;
    channel = sums.group() * sums.input.channels + term % sums.input.channels;
  }

  int row, column, channel;
  bool exists;
};

/// One of the block's share. Its offsets are -1 where a factor is zero.
struct Pixel {
  __device__ Pixel(const Arguments& sums, int index) : exists(index < sums.depth()) {
    std::int64_t rest = sums.first_pixel() + index;
    column = sums.pixel_columns.split(rest);
    row = sums.pixel_rows.split(rest);
    image = rest;
  }

  __device__ std::int64_t input(const Arguments& sums, const Tap& tap) const {
    const int y = row * sums.rows.stride + tap.row;
    const int x = column * sums.columns.stride + tap.column;
    const bool is_inside =
        exists && tap.exists && y >= 0 && y < sums.input.rows && x >= 0 && x < sums.input.columns;
    return is_inside ? sums.input.offset(image, y, x, tap.channel) : -1;
  }

  __device__ std::int64_t gradient(const Arguments& sums, int output) const {
    if (!exists || output >= sums.gradient.channels) return -1;
    return sums.gradient.offset(image, row, column, sums.group() * sums.gradient.channels + output);
  }

  int image, row, column;
  bool exists;
};

__global__ void __launch_bounds__(kBlockSize) correlate_floats(const __grid_constant__ Arguments sums) {
  using Quad = Fp32Tile::Quad;
  begin_item();
  const int first_output = blockIdx.z % sums.output_tiles * Fp32Tile::kSide;
  const int term = blockIdx.x * Fp32Tile::kSide + Fp32Tile::first_column();
  const Tap tap(sums, term);
  const auto* inputs = reinterpret_cast<const float*>(sums.input.data);
  const auto* gradients = reinterpret_cast<const float*>(sums.gradient.data);

  Fp32Tile tile;
  tile.multiply(
      sums.depth(),
      [&](int pixel) {
        Quad quad;
#pragma unroll
        for (int i = 0; i < Fp32Tile::kQuad; ++i) {
          const std::int64_t at =
              Pixel(sums, pixel + i).gradient(sums, first_output + Fp32Tile::fetched_row());
          quad.at[i] = at >= 0 ? gradients[at] : 0;
        }
        return quad;
      },
      [&](int pixel) {
        const std::int64_t at = Pixel(sums, pixel).input(sums, tap);
        return at >= 0 ? *reinterpret_cast<const Quad*>(inputs + at) : Quad{};
      });
#pragma unroll
  for (int i = 0; i < Fp32Tile::kQuad * Fp32Tile::kQuad; ++i) {
    const int output = first_output + Fp32Tile::first_row() + i / Fp32Tile::kQuad;
    if (output < sums.gradient.channels && tap.exists)
      sums.sums(output, term)[i % Fp32Tile::kQuad] = tile.sums[i];
  }
}

constexpr int kWarps = 4;
constexpr int kWarpTerms = 32;
constexpr int kTileTerms = kWarps * kWarpTerms;

/// Both factors of one step as [pixel, octet]. An odd pitch keeps eight pixels in different banks.
template <int Outputs>
struct Stage {
  static constexpr int kPixelThreads = kWarps * kWarpSize / kStepPixels;
  static constexpr int kThreadTaps = kTileTerms / kOctet / kPixelThreads;

  __device__ static int own_octet(int i) { return threadIdx.x % kPixelThreads + i * kPixelThreads; }

  __device__ void fetch(const Arguments& sums, int step, const Tap (&taps)[kThreadTaps], int first_output) {
    const int row = threadIdx.x / kPixelThreads;
    const Pixel pixel(sums, step * kStepPixels + row);
    const auto copy = [](uint4& to, const Factor& from, std::int64_t at) {
      copy_octet(shared_address(&to), from.data + std::max<std::int64_t>(at, 0) * sizeof(__half), at >= 0);
    };
#pragma unroll
    for (int i = 0; i < kThreadTaps; ++i)
      copy(inputs[row][own_octet(i)], sums.input, pixel.input(sums, taps[i]));
#pragma unroll
    for (int i = 0; i < divide_up(Outputs / kOctet, kPixelThreads); ++i) {
      if (own_octet(i) < Outputs / kOctet)
        copy(gradients[row][own_octet(i)], sums.gradient,
             pixel.gradient(sums, first_output + own_octet(i) * kOctet));
    }
  }

  /// A warp takes all outputs, and terms of its own.
  __device__ void multiply(float (&totals)[Outputs / 16][kWarpTerms / kOctet][4]) const {
    const int lane = threadIdx.x % kWarpSize;
    const int first_octet = threadIdx.x / kWarpSize * kWarpTerms / kOctet;
#pragma unroll
    for (int first = 0; first < kStepPixels; first += 16) {
      uint4 terms[kWarpTerms / 16];
#pragma unroll
      for (int i = 0; i < kWarpTerms / 16; ++i)
        terms[i] = load_transposed_matrices(
            shared_address(&inputs[first + lane % 16][first_octet + 2 * i + lane / 16]));
#pragma unroll
      for (int m = 0; m < Outputs / 16; ++m) {
        const uint4 outputs = load_transposed_matrices(
            shared_address(&gradients[first + lane / 16 * 8 + lane % 8][2 * m + lane / 8 % 2]));
#pragma unroll
        for (int i = 0; i < kWarpTerms / 16; ++i) {
          multiply_add(totals[m][2 * i], outputs, terms[i].x, terms[i].y);
          multiply_add(totals[m][2 * i + 1], outputs, terms[i].z, terms[i].w);
        }
      }
    }
  }

  uint4 inputs[kStepPixels][kTileTerms / kOctet + 1];
  uint4 gradients[kStepPixels][Outputs / kOctet + 1];
};

template <int Outputs>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    correlate_halves(const __grid_constant__ Arguments sums) {
  constexpr int kStages = 3;
  __shared__ Stage<Outputs> stages[kStages];
  release_next_kernel();
  const int first_output = blockIdx.z % sums.output_tiles * Outputs;
  Tap taps[Stage<Outputs>::kThreadTaps];
#pragma unroll
  for (int i = 0; i < Stage<Outputs>::kThreadTaps; ++i)
    taps[i] = Tap(sums, blockIdx.x * kTileTerms + Stage<Outputs>::own_octet(i) * kOctet);
  const int steps = divide_up(sums.depth(), kStepPixels);
  const auto fetch = [&](int step) {
    if (step < steps) stages[step % kStages].fetch(sums, step, taps, first_output);
    commit_copies();
  };
  await_inputs();

  float totals[Outputs / 16][kWarpTerms / kOctet][4] = {};
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    await_copies(kStages - 2);
    __syncthreads();
    fetch(step + kStages - 1);
    stages[step % kStages].multiply(totals);
  }

  const int lane = threadIdx.x % kWarpSize;
  const int first_term = blockIdx.x * kTileTerms + threadIdx.x / kWarpSize * kWarpTerms + lane % 4 * 2;
#pragma unroll
  for (int half = 0; half < Outputs / 8; ++half) {
#pragma unroll
    for (int octet = 0; octet < kWarpTerms / kOctet; ++octet) {
      const int output = first_output + half * 8 + lane / 4;
      const int term = first_term + octet * kOctet;
      const float* pair = totals[half / 2][octet] + half % 2 * 2;
      if (output < sums.gradient.channels && term < sums.terms)
        *reinterpret_cast<float2*>(sums.sums(output, term)) = {pair[0], pair[1]};
    }
  }
}

/// Rewrites an image as a dense `Factor`, an octet for each thread.
struct Restaging {
  ImageRef from;
  int channels;  ///< Of a group.
  Divisor octets;
  Divisor groups;
  Divisor columns;
  Divisor rows;
  std::int64_t count;
  std::byte* to;
  DataType type;
  OverflowFlag overflow;
};

__global__ void __launch_bounds__(kBlockSize) restage(const __grid_constant__ Restaging image) {
  const std::int64_t index = begin_item();
  if (index >= image.count) return;
  std::int64_t rest = index;
  const int first = image.octets.split(rest) * kOctet;
  const int group = image.groups.split(rest);
  const int column = image.columns.split(rest);
  const int row = image.rows.split(rest);
  float values[kOctet];
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    const std::int64_t at = image.from.offset(rest, row, column, group * image.channels + first + i);
    values[i] = first + i < image.channels ? load_real(image.from.data, image.from.type, at) : 0;
  }
  image.overflow.watch(image.type, values);
  store_reals<kOctet>(image.to, image.type, index * kOctet, values);
}

/// A thread for each weight.
struct Joining {
  const float* shares;
  int share_count;
  std::int64_t share_floats;
  Divisor inputs;
  Divisor taps;
  Divisor outputs;
  std::int64_t count;
  float* filter;
};

__global__ void __launch_bounds__(kBlockSize) add_shares(const __grid_constant__ Joining join) {
  const std::int64_t index = begin_item();
  if (index >= join.count) return;
  std::int64_t group = index;
  const std::int64_t input = join.inputs.split(group);
  const std::int64_t tap = join.taps.split(group);
  const std::int64_t output = join.outputs.split(group);
  const float* first = join.shares + input +
                       ((group * round_up(join.outputs.value, kOctet) + output) * join.taps.value + tap) *
                           round_up(join.inputs.value, kOctet);
  float sum = 0;
#pragma unroll 16
  for (int share = 0; share < join.share_count; ++share) sum += first[share * join.share_floats];
  join.filter[index] = sum;
}

/// The scratch memory holds the shares, and then the factors that had to be rewritten.
class CorrelationKernel final : public CudaKernel {
 public:
  CorrelationKernel(const ConvBackwardWeights& sums, const Gpu& gpu, DataType type)
      : sums_(sums), type_(type) {
    constexpr std::int64_t kMinSteps = 8;  // In a share, to repay adding it.
    constexpr int kBlocksPerMultiprocessor = 3;
    const std::int64_t tiles = std::int64_t{term_tiles()} * output_tiles() * sums.groups();
    const std::int64_t shares =
        std::max<std::int64_t>(kBlocksPerMultiprocessor * gpu.multiprocessors / tiles, 1);
    share_pixels_ = std::max(divide_up(sums.pixels(), shares * kStepPixels), kMinSteps) * kStepPixels;
  }

  std::string name() const override {
    return type_ == DataType::Float16 ? "mma correlation" : "fp32 correlation";
  }
  std::size_t scratch_bytes() const override {
    return shares_bytes() + copy_bytes(sums_.input) + copy_bytes(sums_.gradient);
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    std::byte* scratch = dispatch.scratch.address();
    std::byte* copies = scratch + shares_bytes();
    const Arguments sums{factor(dispatch, sums_.input, copies, stream),
                         factor(dispatch, sums_.gradient, copies + copy_bytes(sums_.input), stream),
                         sums_.rows,
                         sums_.columns,
                         Divisor(sums_.columns.output),
                         Divisor(sums_.rows.output),
                         sums_.pixels(),
                         share_pixels_,
                         terms(),
                         sums_.groups(),
                         output_tiles(),
                         reinterpret_cast<float*>(scratch)};
    const dim3 grid(term_tiles(), shares(), output_tiles() * sums_.groups());
    if (type_ == DataType::Float32) {
      launch_kernel(correlate_floats, {grid}, stream, sums);
    } else {
      launch_kernel(tile_outputs() == 16   ? correlate_halves<16>
                    : tile_outputs() == 32 ? correlate_halves<32>
                                           : correlate_halves<64>,
                    {grid, kWarps * kWarpSize}, stream, sums);
    }
    const std::int64_t count = sums_.output.count();
    launch_kernel(add_shares, one_thread_each(count), stream,
                  {sums.shares, shares(), share_floats(), Divisor(sums_.group_inputs()), Divisor(taps()),
                   Divisor(sums_.group_outputs()), count, dispatch.address<float>(sums_.output)});
  }

 private:
  int channels_of(const View& image) const { return static_cast<int>(image.shape[Channel]) / sums_.groups(); }
  int taps() const { return sums_.rows.taps * sums_.columns.taps; }
  int terms() const { return taps() * round_up(sums_.group_inputs(), kOctet); }
  int tile_outputs() const {
    if (type_ == DataType::Float32) return Fp32Tile::kSide;
    return sums_.group_outputs() <= 16 ? 16 : sums_.group_outputs() <= 32 ? 32 : 64;
  }
  int output_tiles() const { return divide_up(sums_.group_outputs(), tile_outputs()); }
  int term_tiles() const {
    return divide_up(terms(), type_ == DataType::Float32 ? Fp32Tile::kSide : kTileTerms);
  }
  int shares() const { return static_cast<int>(divide_up(sums_.pixels(), share_pixels_)); }
  std::int64_t share_floats() const {
    return std::int64_t{sums_.groups()} * round_up(sums_.group_outputs(), kOctet) * terms();
  }
  std::size_t shares_bytes() const { return shares() * share_floats() * sizeof(float); }

  /// 0 for an image that is read where it lies.
  std::size_t copy_bytes(const View& image) const {
    const bool is_ready = image.type == type_ && has_vectors(image, kOctet) &&
                          channels_of(image) % kOctet == 0 && std::ranges::min(image.strides) >= 0;
    return is_ready
               ? 0
               : image.count() / channels_of(image) * round_up(channels_of(image), kOctet) * size_of(type_);
  }

  Factor factor(const Dispatch& dispatch, const View& image, std::byte* copy, const Stream& stream) const {
    const Shape& shape = image.shape;
    Factor result{{dispatch, image},
                  static_cast<int>(shape[Row]),
                  static_cast<int>(shape[Column]),
                  round_up(channels_of(image), kOctet)};
    const auto octets = static_cast<std::int64_t>(copy_bytes(image) / size_of(type_) / kOctet);
    if (octets == 0) return result;
    launch_kernel(restage, one_thread_each(octets), stream,
                  {result, channels_of(image), Divisor(result.channels / kOctet), Divisor(sums_.groups()),
                   Divisor(shape[Column]), Divisor(shape[Row]), octets, copy, type_, OverflowFlag(dispatch)});
    result.data = copy;
    result.channel_stride = 1;
    result.column_stride = std::int64_t{result.channels} * sums_.groups();
    result.row_stride = result.column_stride * shape[Column];
    result.batch_stride = result.row_stride * shape[Row];
    return result;
  }

  ConvBackwardWeights sums_;
  DataType type_;
  std::int64_t share_pixels_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_conv_backward_weights(const ConvBackwardWeights& sums, const Gpu& gpu,
                                                   Precision precision) {
  return std::make_unique<CorrelationKernel>(
      sums, gpu, precision == Precision::Fp16 ? DataType::Float16 : DataType::Float32);
}

}  // namespace impasto::cuda
