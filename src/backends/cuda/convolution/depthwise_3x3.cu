// The usual depthwise layer: 3x3 taps, stride 1, fp16. A thread takes four channels of a run of pixels along
// a row, and slides down a strip of rows, so it loads each input row once. Nine taps are few enough for fp16
// accumulators, which take a third of the instructions.
#include <ranges>

#include "backends/cuda/convolution/depthwise.h"
#include "backends/cuda/convolution/fp16_epilogue.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {
namespace {

constexpr int kTaps = 3;
constexpr int kQuad = 4;
constexpr int kStripThreads = 128;
constexpr int kStripBlocks = 3;  ///< The blocks that fit an SM.
/// The pixels in a run. A gate has two halves of the channels to hold.
constexpr int run_pixels(int halves) { return 8 / halves; }

struct StripArguments {
  VectorImage input;
  int input_rows;
  int input_columns;
  int top;  ///< The origins of the filter.
  int left;
  const float* weights;  ///< [tap column, tap row, channel]
  const float* bias;
  int channels;  ///< The number of input channels.
  /// A layer norm's `{rstd, -mean * rstd}` for each pixel, and its gamma and beta, which may be null.
  const __half2* pixel_factors;
  const float* gain;
  const float* shift;
  // A thread's index is [image, strip, run, quad of channels].
  SmallDivisor quads;
  SmallDivisor runs;
  SmallDivisor strips;
  int strip_rows;
  int threads;
  BlockOrder blocks;
  Fp16EpilogueArguments store;
};

/// Returns the first input channel of a gate's half, of which the activated one counts as the first.
template <int Halves>
__device__ int start_of(const StripArguments& conv, int half) {
  return Halves == 1 ? 0 : (half ^ conv.store.activated_half) * conv.store.channels;
}

using Words = Vector<unsigned, kQuad / 2>;

/// Four channels in fp16. A weight that overflows here shows in the result.
struct Quad {
  __device__ static Quad rounded(const float* from) {
    float values[kQuad];
    load_vector<kQuad>(from, values);
    return {__floats2half2_rn(values[0], values[1]), __floats2half2_rn(values[2], values[3])};
  }
  __device__ static Quad of(Words words) { return {as_pair(words.at[0]), as_pair(words.at[1])}; }
  __device__ static Quad all(__half2 pair) { return {pair, pair}; }

  __device__ Quad times(Quad factors, Quad addends) const {
    return {__hfma2(low, factors.low, addends.low), __hfma2(high, factors.high, addends.high)};
  }
  __device__ Words plus(Quad other) const {
    return {bits_of(__hadd2(low, other.low)), bits_of(__hadd2(high, other.high))};
  }

  __half2 low = {};
  __half2 high = {};
};

/// The inputs under a run, in one row.
template <int Halves, bool HasNorm>
struct InputRow {
  static constexpr int kPixels = run_pixels(Halves) + kTaps - 1;

  /// `columns` has a bit for each pixel that lies inside the image's width.
  __device__ void fetch(const StripArguments& conv, int image, int row, int column, int channel,
                        unsigned columns) {
    existing = static_cast<unsigned>(row) < conv.input_rows ? columns : 0;
    const int first = conv.input.offset(image, row, column) + channel;
    const __half2* own_factors =
        conv.pixel_factors + ((image * conv.input_rows + row) * conv.input_columns + column);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const bool exists = (existing >> i & 1) != 0;
#pragma unroll
      for (int half = 0; half < Halves; ++half) {
        const auto* from = element<__half>(
            conv.input.data, first + i * conv.input.column_stride + start_of<Halves>(conv, half));
        words[half][i] = exists ? load_words_once<2>(from) : Words{};
      }
      if constexpr (HasNorm) factors[i] = exists ? *reinterpret_cast<const unsigned*>(own_factors + i) : 0;
    }
  }

  /// Returns a pixel after any layer norm, which padding follows.
  __device__ Quad at(int half, int i, Quad gain, Quad shift) const {
    const Quad raw = Quad::of(words[half][i]);
    if constexpr (!HasNorm) return raw;
    const __half2 pair = as_pair(factors[i]);
    const Quad normalized = raw.times(Quad::all(__low2half2(pair)), Quad::all(__high2half2(pair)));
    return (existing >> i & 1) != 0 ? normalized.times(gain, shift) : normalized;
  }

  Words words[Halves][kPixels];
  unsigned factors[kPixels];
  unsigned existing;
};

template <int Halves, bool HasNorm>
__global__ void __launch_bounds__(kStripThreads, kStripBlocks)
    convolve_strips(const __grid_constant__ StripArguments conv) {
  constexpr int kPixels = run_pixels(Halves);
  using Row = InputRow<Halves, HasNorm>;
  const Fp16EpilogueArguments& store = conv.store;
  launch_dependents();
  PixelLine line{};
  line.image = conv.blocks.own() * kStripThreads + static_cast<int>(threadIdx.x);
  line.column_step = 1;
  if (line.image >= conv.threads) return await_inputs();
  line.channel = conv.quads.divmod(line.image) * kQuad;
  line.column = conv.runs.divmod(line.image) * kPixels;
  line.count = min(store.columns - line.column, kPixels);
  const int first_row = conv.strips.divmod(line.image) * conv.strip_rows;
  const int end_row = min(first_row + conv.strip_rows, store.rows);

  // A quad of padding channels repeats the last valid one.
  const int channel = min(line.channel, store.channels - kQuad);
  Quad weights[Halves][kTaps][kTaps];
  Quad bias[Halves];
#pragma unroll
  for (int half = 0; half < Halves; ++half) {
    bias[half] = Quad::rounded(conv.bias + start_of<Halves>(conv, half) + channel);
#pragma unroll
    for (int tap = 0; tap < kTaps * kTaps; ++tap)
      weights[half][tap % kTaps][tap / kTaps] =
          Quad::rounded(conv.weights + tap * conv.channels + start_of<Halves>(conv, half) + channel);
  }
  unsigned columns = 0;
#pragma unroll
  for (int i = 0; i < Row::kPixels; ++i)
    columns |= (static_cast<unsigned>(line.column + conv.left + i) < conv.input_columns ? 1U : 0U) << i;
  await_inputs();
  const Quad gain = HasNorm && conv.gain != nullptr ? Quad::rounded(conv.gain + channel)
                                                    : Quad::all(Fp16Math::broadcast(1));
  const Quad shift = HasNorm && conv.shift != nullptr ? Quad::rounded(conv.shift + channel) : Quad{};

  // Each input row completes the result two rows up, continues the next one, and starts its own.
  Quad sums[Halves][kTaps - 1][kPixels];
  Row next;
  next.fetch(conv, line.image, first_row + conv.top, line.column + conv.left, channel, columns);
#pragma unroll 1
  for (line.row = first_row - (kTaps - 1); line.row < end_row; ++line.row) {
    Quad inputs[Halves][Row::kPixels];
#pragma unroll
    for (int i = 0; i < Halves * Row::kPixels; ++i)
      inputs[i / Row::kPixels][i % Row::kPixels] = next.at(i / Row::kPixels, i % Row::kPixels, gain, shift);
    PixelLine ahead = line;
    const bool continues = ++ahead.row < end_row;
    next.fetch(conv, line.image, line.row + kTaps + conv.top, line.column + conv.left, channel,
               continues ? columns : 0);
    if (continues && ahead.row >= first_row) prefetch_operands(store, ahead);

    Fp16Vectors<kPixels, kQuad / 2> results[2];
#pragma unroll
    for (int i = 0; i < Halves * kPixels; ++i) {
      const int half = i / kPixels;
      const int pixel = i % kPixels;
      const auto continued = [&](Quad sum, int row) {
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap)
          sum = inputs[half][pixel + tap].times(weights[half][row][tap], sum);
        return sum;
      };
      results[half].set(pixel, continued(sums[half][1][pixel], 2).plus(bias[half]));
      sums[half][1][pixel] = continued(sums[half][0][pixel], 1);
      sums[half][0][pixel] = continued({}, 0);
    }
    if (line.row < first_row) continue;
    results[0].apply_and_store(store, line, results[1]);
  }
}

constexpr int kPixelLanes = 8;

struct NormArguments {
  VectorImage input;
  SmallDivisor columns;
  SmallDivisor rows;
  int pixels;
  int channels;
  BlockOrder blocks;
  LayerNormRstd norm;
  bool keeps_mean;
  __half2* factors;
};

/// Writes each pixel's factors for a layer norm, and leaves the pixels in the L2 cache for the convolution.
__global__ void __launch_bounds__(kBlockSize) find_pixel_factors(const __grid_constant__ NormArguments norm) {
  constexpr int kInFlight = 6;
  begin_item();
  const int pixel =
      min(norm.blocks.own() * (kBlockSize / kPixelLanes) + static_cast<int>(threadIdx.x / kPixelLanes),
          norm.pixels - 1);
  int image = pixel;
  const int column = norm.columns.divmod(image);
  const int row = norm.rows.divmod(image);
  const __half* from = element<__half>(norm.input.data, norm.input.offset(image, row, column));
  float sum = 0;
  float squares = 0;
#pragma unroll 1
  for (int first = threadIdx.x % kPixelLanes * kQuad; first < norm.channels;
       first += kInFlight * kPixelLanes * kQuad) {
    uint2 quads[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int channel = first + i * kPixelLanes * kQuad;
      quads[i] = channel < norm.channels ? *reinterpret_cast<const uint2*>(from + channel) : uint2{};
    }
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const float2 pair = __half22float2(as_pair(i % 2 == 0 ? quads[i / 2].x : quads[i / 2].y));
      sum += pair.x + pair.y;
      squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
    }
  }
  sum = warp_sum<kPixelLanes>(sum);
  const float rstd = norm.norm.rstd(sum, warp_sum<kPixelLanes>(squares));
  const float mean = norm.norm.centers && !norm.keeps_mean ? sum * norm.norm.inverse_channels : 0;
  if (threadIdx.x % kPixelLanes == 0) norm.factors[pixel] = __floats2half2_rn(rstd, -mean * rstd);
}

class Depthwise3x3 final : public CudaKernel {
 public:
  Depthwise3x3(const Convolution& conv, const Gpu& gpu, const CompileContext& context)
      : conv_(conv), weights_(depthwise_weights(conv, gpu, context)), bias_(upload(conv.bias)) {
    // A strip pays for two rows of halo and for its start, and all strips of a wave take equally long.
    constexpr int kMaxStripRows = 32;
    constexpr int kOverheadRows = 3;
    const auto cost = [&](int rows) {
      return divide_up(block_count(rows), kStripBlocks * gpu.multiprocessors) * (rows + kOverheadRows);
    };
    strip_rows_ = std::ranges::min(std::views::iota(1, kMaxStripRows + 1), {}, cost);
  }

  std::string name() const override { return "depthwise 3x3"; }
  bool is_reversible() const override { return true; }
  std::int64_t work_items() const override { return divide_up(block_count(strip_rows_), kBlocksPerItem); }
  std::size_t scratch_bytes() const override {
    return conv_.layer_norm ? input_pixels() * sizeof(__half2) : 0;
  }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), bias_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const View& input = conv_.sources[0].view;
    const FusedLayerNorm norm = conv_.layer_norm.value_or(FusedLayerNorm());
    if (conv_.layer_norm && dispatch.range.begin == 0) launch_norm(dispatch, stream);
    const auto row = [&](const std::optional<View>& view) {
      return view ? dispatch.address<float>(*view) : nullptr;
    };
    const WorkRange blocks = blocks_of(dispatch, block_count(strip_rows_));
    const Shape threads = thread_shape(strip_rows_);
    const auto kernel = conv_.gate         ? convolve_strips<2, false>
                        : conv_.layer_norm ? convolve_strips<1, true>
                                           : convolve_strips<1, false>;
    launch_kernel(kernel, {grid_of(blocks).grid, kStripThreads}, weights_.refresh(dispatch, stream),
                  {{dispatch, input},
                   static_cast<int>(input.shape[Row]),
                   static_cast<int>(input.shape[Column]),
                   conv_.rows.origins[0],
                   conv_.columns.origins[0],
                   reinterpret_cast<const float*>(weights_.data()),
                   bias_.as<float>(),
                   conv_.groups,
                   conv_.layer_norm ? factors(dispatch) : nullptr,
                   row(norm.gain),
                   row(norm.bias),
                   SmallDivisor(threads[3]),
                   SmallDivisor(threads[2]),
                   SmallDivisor(threads[1]),
                   strip_rows_,
                   static_cast<int>(element_count(threads)),
                   BlockOrder(blocks, stream),
                   {dispatch, conv_}});
  }

 private:
  static __half2* factors(const Dispatch& dispatch) {
    return reinterpret_cast<__half2*>(dispatch.scratch.address());
  }
  std::int64_t input_pixels() const { return conv_.sources[0].view.count() / conv_.groups; }

  void launch_norm(const Dispatch& dispatch, const Stream& stream) const {
    const View& input = conv_.sources[0].view;
    const WorkRange blocks{0, divide_up(input_pixels(), kBlockSize / kPixelLanes)};
    launch_kernel(find_pixel_factors, grid_of(blocks), stream,
                  {{dispatch, input},
                   SmallDivisor(input.shape[Column]),
                   SmallDivisor(input.shape[Row]),
                   static_cast<int>(input_pixels()),
                   conv_.groups,
                   BlockOrder(blocks, stream),
                   LayerNormRstd(conv_),
                   conv_.layer_norm->keeps_mean,
                   factors(dispatch)});
  }

  Shape thread_shape(int strip_rows) const {
    return {conv_.output.shape[Batch], divide_up(conv_.result_rows(), strip_rows),
            divide_up(conv_.result_columns(), run_pixels(conv_.gate ? 2 : 1)),
            (conv_.output_channels() + conv_.padding_channels) / kQuad};
  }
  std::int64_t block_count(int strip_rows) const {
    return divide_up(element_count(thread_shape(strip_rows)), kStripThreads);
  }

  Convolution conv_;
  DeviceWeights weights_;
  DeviceMemory bias_;
  int strip_rows_ = 1;
};

}  // namespace

bool fits_depthwise_3x3(const Convolution& conv) {
  const auto is_plain = [](const PolyphaseAxis& axis) {
    return axis.taps == kTaps && axis.stride == 1 && axis.dilation == 1;
  };
  const auto has_quads = [](const std::optional<View>& row) { return !row || has_runs(*row, kQuad); };
  return conv.sources[0].view.type == DataType::Float16 && is_plain(conv.rows) && is_plain(conv.columns) &&
         (!conv.layer_norm ||
          (!conv.gate && has_quads(conv.layer_norm->gain) && has_quads(conv.layer_norm->bias)));
}

std::unique_ptr<CudaKernel> make_depthwise_3x3(const Convolution& conv, const Gpu& gpu,
                                               const CompileContext& context) {
  return std::make_unique<Depthwise3x3>(conv, gpu, context);
}

}  // namespace impasto::cuda
