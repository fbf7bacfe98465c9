// Memory-bound depthwise convolutions in any precision. A thread computes four channels of eight pixels in
// one column, so that the taps of a filter column share their loads.
#include "backends/cuda/convolution/depthwise.h"

#include "backends/cuda/convolution/fp16_epilogue.cuh"
#include "backends/cuda/convolution/fp32_epilogue.cuh"

namespace impasto::cuda {
namespace {

constexpr int kWidth = 4;
constexpr int kPixels = 8;
constexpr int kThreads = 128;
constexpr int kResidentBlocks = 4;

struct DepthwiseAxis {
  int extent;  ///< The size of the input along this axis.
  int origin;
  int stride;
  int dilation;
};

struct Loads {
  VectorImage input;
  DepthwiseAxis rows;
  DepthwiseAxis columns;
  int column_taps;
  const float* weights;  ///< [tap column, tap row, channel]
  const float* bias;
  int channels;  ///< The number of input channels.
  // A thread's index is [image, band of rows, row within the dilation, column, vector].
  SmallDivisor vectors;
  SmallDivisor result_columns;
  SmallDivisor interleaved;
  SmallDivisor bands;
  BlockOrder blocks;
  int threads;
  int threads_ahead;  ///< The distance to a thread that starts about when this one ends.
};

template <class Store>
struct Arguments {
  Loads loads;
  Store store;
};

/// Returns a thread's pixels. They are one dilation apart, so that their receptive fields overlap.
__device__ PixelLine line_of(const Loads& conv, int thread, int result_rows) {
  PixelLine line{};
  line.channel = conv.vectors.divmod(thread) * kWidth;
  line.column = conv.result_columns.divmod(thread);
  line.row = conv.interleaved.divmod(thread);
  line.row_step = conv.rows.dilation;
  line.row += conv.bands.divmod(thread) * kPixels * line.row_step;
  line.image = thread;
  line.count = result_rows - line.row + line.row_step - 1;
  conv.interleaved.divmod(line.count);
  line.count = min(line.count, kPixels);
  return line;
}

template <class Stored, int Taps, int Stride>
__device__ void convolve_line(const Loads& conv, const PixelLine& line, int channel,
                              float (&acc)[kPixels][kWidth]) {
  using Packed = Vector<unsigned, kWidth * sizeof(Stored) / 4>;
  constexpr int kInputs = (kPixels - 1) * Stride + Taps;
#pragma unroll
  for (auto& pixel : acc) load_vector<kWidth>(conv.bias + channel, pixel);
  const int top = line.row * Stride + conv.rows.origin;
  const int step = conv.input.row_stride * conv.rows.dilation;
  unsigned existing = 0;
#pragma unroll
  for (int i = 0; i < kInputs; ++i)
    existing |= (static_cast<unsigned>(top + i * conv.rows.dilation) < conv.rows.extent ? 1U : 0U) << i;

#pragma unroll 1
  for (int tap_column = 0; tap_column < conv.column_taps; ++tap_column) {
    const int column =
        line.column * conv.columns.stride + conv.columns.origin + tap_column * conv.columns.dilation;
    if (static_cast<unsigned>(column) >= conv.columns.extent) continue;
    const Stored* from = reinterpret_cast<const Stored*>(conv.input.data) +
                         conv.input.offset(line.image, top, column) + channel;
    Packed inputs[kInputs] = {};
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      if ((existing >> i & 1) != 0) inputs[i] = *reinterpret_cast<const Packed*>(from + i * step);
    }
    float weights[Taps][kWidth];
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap)
      load_vector<kWidth>(conv.weights + (tap_column * Taps + tap) * conv.channels + channel, weights[tap]);
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      float values[kWidth];
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        if constexpr (std::is_same_v<Stored, float>) {
          values[c] = __uint_as_float(inputs[i].at[c]);
        } else {
          values[c] = c % 2 == 0 ? __low2float(as_pair(inputs[i].at[c / 2]))
                                 : __high2float(as_pair(inputs[i].at[c / 2]));
        }
      }
#pragma unroll
      for (int tap = i % Stride; tap < Taps; tap += Stride) {
        if (i < tap || (i - tap) / Stride >= kPixels) continue;
#pragma unroll
        for (int c = 0; c < kWidth; ++c) acc[(i - tap) / Stride][c] += values[c] * weights[tap][c];
      }
    }
  }
}

/// Prefetches the inputs of a later thread into the L2 cache, because occupancy is too low to hide the memory
/// latency. The four threads that share a sector take two rows each.
template <int Stride>
__device__ void prefetch_inputs(const Loads& conv, const Fp16EpilogueArguments& store, int thread) {
  if (static_cast<unsigned>(thread) >= conv.threads) return;
  const PixelLine line = line_of(conv, thread, store.rows);
  const int column = min(line.column * conv.columns.stride, conv.columns.extent - 1);
#pragma unroll
  for (int i = 0; i < 2 * Stride; ++i) {
    const int row =
        min((line.row + thread % 4 * 2 * line.row_step) * Stride + i * line.row_step, conv.rows.extent - 1);
    const __half* from =
        element<__half>(conv.input.data, conv.input.offset(line.image, row, column) + line.channel);
    prefetch(from);
    if (store.is_gated) prefetch(from + store.channels);
  }
}

template <int Taps, int Stride>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    depthwise_fp16(const __grid_constant__ Arguments<Fp16EpilogueArguments> arguments) {
  const Loads& conv = arguments.loads;
  const Fp16EpilogueArguments& store = arguments.store;
  launch_dependents();
  const int thread = conv.blocks.own() * kThreads + threadIdx.x;
  const PixelLine line = line_of(conv, thread, store.rows);
  await_inputs();
  if (thread >= conv.threads || line.count <= 0) return;

  prefetch_operands(store, line);
  prefetch_inputs<Stride>(conv, store, thread + conv.threads_ahead);

  // With a gate, the activated half of the channels is computed last.
  Fp16Vectors<kPixels, kWidth / 2> values;
  Fp16Vectors<kPixels, kWidth / 2> others;
#pragma unroll 1
  for (int left = store.is_gated ? 1 : 0; left >= 0; --left) {
    others = values;
    // A vector of padding channels repeats the last valid vector.
    const int channel =
        min(line.channel, store.channels - kWidth) + (left ^ store.activated_half) * store.channels;
    float acc[kPixels][kWidth];
    convolve_line<__half, Taps, Stride>(conv, line, channel, acc);
#pragma unroll
    for (int i = 0; i < kPixels; ++i)
      values.set(i, {bits_of(__floats2half2_rn(acc[i][0], acc[i][1])),
                     bits_of(__floats2half2_rn(acc[i][2], acc[i][3]))});
  }
  values.apply_and_store(store, line, others);
}

template <int Taps, int Stride, bool IsGated>
__global__ void __launch_bounds__(kThreads)
    depthwise_fp32(const __grid_constant__ Arguments<EpilogueArguments> arguments) {
  const Loads& conv = arguments.loads;
  const EpilogueArguments& store = arguments.store;
  launch_dependents();
  const int thread = conv.blocks.own() * kThreads + threadIdx.x;
  PixelLine line = line_of(conv, thread, store.rows);
  await_inputs();
  if (thread >= conv.threads || line.count <= 0) return;

  // With a gate, the activated half of the channels is computed last.
  float acc[kPixels][kWidth] = {};
  float factors[kPixels][kWidth];
#pragma unroll 1
  for (int left = IsGated ? 1 : 0; left >= 0; --left) {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) assign(factors[i], acc[i]);
    convolve_line<float, Taps, Stride>(conv, line,
                                       line.channel + (left ^ store.activated_half) * store.channels, acc);
  }
  constexpr int kPassPixels = kPixels / 2;
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass, line.advance(kPassPixels)) {
    float values[kPassPixels * kWidth];
    float others[kPassPixels * kWidth];
#pragma unroll
    for (int i = 0; i < kPassPixels * kWidth; ++i) {
      const auto of_pass = [&](const auto& pixels) {
        return pass == 0 ? pixels[i / kWidth][i % kWidth] : pixels[kPassPixels + i / kWidth][i % kWidth];
      };
      values[i] = of_pass(acc);
      others[i] = of_pass(factors);
    }
    run_fp32_epilogue<kWidth>(store, line.image, {line.row, line.column, line.channel}, values, others);
  }
}

Tensor pack_by_columns(const ConvWeights& filter, DataType type) {
  const ConvWeights::Extents& extents = filter.extents();
  Tensor packed(type, {extents.count()});
  std::vector<float> weights(extents.per_output());
  for (int channel = 0; channel < extents.outputs; ++channel) {
    filter.read(channel, weights);
    for (int tap = 0; tap < std::ssize(weights); ++tap) {
      const std::size_t by_columns = tap % extents.columns * extents.rows + tap / extents.columns;
      packed.values<float>()[by_columns * extents.outputs + channel] = weights[tap];
    }
  }
  return packed;
}

class DepthwiseConvolution final : public CudaKernel {
 public:
  DepthwiseConvolution(const Convolution& conv, const Gpu& gpu, const CompileContext& context)
      : conv_(conv),
        weights_(depthwise_weights(conv, gpu, context)),
        bias_(upload(conv.bias)),
        multiprocessors_(gpu.multiprocessors) {}

  std::string name() const override { return "depthwise"; }
  bool is_reversible() const override { return true; }
  std::int64_t work_items() const override { return divide_up(block_count(), kBlocksPerItem); }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), bias_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const View& input = conv_.sources[0].view;
    const WorkRange blocks = blocks_of(dispatch, block_count());
    const auto axis = [&](const PolyphaseAxis& filter_axis, ImageAxis along) {
      return DepthwiseAxis{static_cast<int>(input.shape[along]), filter_axis.origins[0], filter_axis.stride,
                           filter_axis.dilation};
    };
    const Shape threads = thread_shape();
    const Loads loads{{dispatch, input},
                      axis(conv_.rows, Row),
                      axis(conv_.columns, Column),
                      conv_.columns.taps,
                      reinterpret_cast<const float*>(weights_.data()),
                      bias_.as<float>(),
                      conv_.groups,
                      SmallDivisor(threads[4]),
                      SmallDivisor(threads[3]),
                      SmallDivisor(threads[2]),
                      SmallDivisor(threads[1]),
                      BlockOrder(blocks, stream),
                      static_cast<int>(element_count(threads)),
                      (stream.is_reversed ? -1 : 1) * kResidentBlocks * multiprocessors_ * kThreads};
    const LaunchShape shape{grid_of(blocks).grid, kThreads};
    const Stream next = weights_.refresh(dispatch, stream);
    with_constant<3, 5, 7>(conv_.rows.taps, [&](auto taps) {
      with_constant<1, 2>(conv_.rows.stride, [&](auto stride) {
        constexpr int kTaps = decltype(taps)::value;
        constexpr int kStride = decltype(stride)::value;
        if (input.type == DataType::Float16)
          return launch_kernel(depthwise_fp16<kTaps, kStride>, shape, next, {loads, {dispatch, conv_}});
        EpilogueArguments store(dispatch, conv_);
        store.row_phases = conv_.rows.dilation;  // This is the step between a patch's rows.
        launch_kernel(
            conv_.gate ? depthwise_fp32<kTaps, kStride, true> : depthwise_fp32<kTaps, kStride, false>, shape,
            next, {loads, store});
      });
    });
  }

 private:
  Shape thread_shape() const {
    const int dilation = conv_.rows.dilation;
    const int spare = conv_.sources[0].view.type == DataType::Float16 ? conv_.padding_channels : 0;
    return {conv_.output.shape[Batch], divide_up(conv_.result_rows(), kPixels * dilation), dilation,
            conv_.result_columns(), (conv_.output_channels() + spare) / kWidth};
  }
  std::int64_t block_count() const { return divide_up(element_count(thread_shape()), kThreads); }

  Convolution conv_;
  DeviceWeights weights_;
  DeviceMemory bias_;
  int multiprocessors_;
};

}  // namespace

DeviceWeights depthwise_weights(const Convolution& conv, const Gpu& gpu, const CompileContext& context) {
  return {conv, DataType::Float32, "cuda depthwise " + std::to_string(gpu.index), context.weights,
          pack_by_columns};
}

bool fits_depthwise(const Convolution& conv) {
  constexpr std::int64_t kMaxElements = 1 << 30;
  const ConvolutionSource& source = conv.sources[0];
  const PolyphaseAxis& rows = conv.rows;
  const bool has_window = (rows.taps == 3 || rows.taps == 5 || rows.taps == 7) &&
                          (rows.stride == 1 || (rows.stride == 2 && rows.dilation == 1)) &&
                          conv.phases() == 1;
  const bool has_store =
      source.view.type == DataType::Float16 ? fits_fp16_epilogue(conv, kWidth) : !conv.max_pool && !conv.norm;
  const std::int64_t reach =
      std::max(source.rows(), conv.result_rows()) + std::int64_t{4} * kPixels * rows.dilation;
  return conv.groups == conv.input_channels() && conv.groups == conv.filter_channels() &&
         conv.output_channels() % kWidth == 0 && has_window && conv.border == Border::Constant &&
         source.upsample == 1 && !source.is_transformed() && has_vectors(source.view, kWidth) && has_store &&
         (!conv.layer_norm || fits_depthwise_3x3(conv)) &&
         conv.output.shape[Batch] * reach * std::max(std::abs(source.view.strides[Row]), source.columns()) <
             kMaxElements;
}

std::unique_ptr<CudaKernel> make_depthwise(const Convolution& conv, const Gpu& gpu,
                                           const CompileContext& context) {
  if (fits_depthwise_3x3(conv)) return make_depthwise_3x3(conv, gpu, context);
  return std::make_unique<DepthwiseConvolution>(conv, gpu, context);
}

}  // namespace impasto::cuda
