// Convolutions with few output elements, such as a layer on pooled channels or the mask of a small feature
// map. They are bound by memory latency, so each output element gets a warp, whose lanes divide K among them.
#include "backends/cuda/convolution/device_weights.h"
#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"
#include "backends/gpu/packing_threads.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace impasto::cuda {
namespace {

struct DotProductAxis {
  int taps;
  int stride;
  int dilation;
  int origin;
};

struct Arguments {
  LoadArguments load;
  EpilogueArguments store;
  DotProductAxis rows;
  DotProductAxis columns;
  const std::byte* weights;  ///< [output, tap row, tap column, input]
  const float* bias;
  int results;
  SmallDivisor tap_vectors;
  SmallDivisor column_taps;
};

template <class Input, class Weight, int Width>
__global__ void __launch_bounds__(kBlockSize) dot_products(const __grid_constant__ Arguments conv) {
  launch_dependents();
  const SourceRef& source = conv.load.sources[0];
  const unsigned result = min((blockIdx.x * kBlockSize + threadIdx.x) / kWarpSize, conv.results - 1U);
  const int channel = result % conv.store.channels;
  const unsigned pixel = result / conv.store.channels;
  const int column = pixel % conv.store.columns;
  const int row = pixel / conv.store.columns % conv.store.rows;
  const int image = pixel / conv.store.columns / conv.store.rows;
  const int vectors = conv.rows.taps * conv.columns.taps * conv.tap_vectors.value;
  const Weight* weights =
      reinterpret_cast<const Weight*>(conv.weights) + std::int64_t{channel} * vectors * Width;
  const int lane = threadIdx.x % kWarpSize;
  const float bias = conv.bias[channel];
  for (int vector = lane; vector < vectors; vector += kWarpSize) prefetch(weights + vector * Width);
  await_inputs();

  float sum = 0;
#pragma unroll 4
  for (int vector = lane; vector < vectors; vector += kWarpSize) {
    int tap = vector;
    const int input = conv.tap_vectors.divmod(tap) * Width;
    const int x = column * conv.columns.stride + conv.columns.origin +
                  conv.column_taps.divmod(tap) * conv.columns.dilation;
    const int y = row * conv.rows.stride + conv.rows.origin + tap * conv.rows.dilation;
    const bool exists =
        static_cast<unsigned>(x) < conv.load.columns && static_cast<unsigned>(y) < conv.load.rows;
    float values[Width];
    float factors[Width];
    load_vector<Width>(reinterpret_cast<const Input*>(source.data) +
                           source.offset(image, exists ? y : 0, exists ? x : 0, input),
                       values);
    load_vector<Width>(weights + vector * Width, factors);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const float value = source.is_transformed ? source.transformed(image, input + i, values[i]) : values[i];
      sum += exists ? value * factors[i] : 0;
    }
  }
  float values[] = {warp_sum(sum) + bias};
  if (lane == 0) run_fp32_epilogue<1>(conv.store, image, {row, column, channel}, values);
}

class DotProducts final : public CudaKernel {
 public:
  DotProducts(const Convolution& conv, const Gpu& gpu, const CompileContext& context)
      : conv_(conv),
        weight_type_(context.precision == Precision::Fp32 ? DataType::Float32 : DataType::Float16),
        weights_(conv, weight_type_,
                 "cuda rows " + std::to_string(gpu.index) + " " + std::to_string(size_of(weight_type_)),
                 context.weights,
                 [&](const ConvWeights& filter, DataType type) {
                   return pack(filter, type, threads_to_pack(filter, gpu.packing_threads));
                 }),
        bias_(upload(conv.bias)) {}

  std::string name() const override { return "dot products"; }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), bias_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const View& input = conv_.sources[0].view;
    const int width = has_vectors(input, kVectorWidth) ? kVectorWidth : 1;
    const auto axis = [](const PolyphaseAxis& window) {
      return DotProductAxis{window.taps, window.stride, window.dilation, window.origins[0]};
    };
    const Arguments conv{{dispatch, conv_},
                         {dispatch, conv_},
                         axis(conv_.rows),
                         axis(conv_.columns),
                         weights_.data(),
                         bias_.as<float>(),
                         static_cast<int>(conv_.output.count()),
                         SmallDivisor(input.shape[Channel] / width),
                         SmallDivisor(conv_.columns.taps)};
    const auto launch_for = [&](auto value, auto weight) {
      using Input = decltype(value);
      using Weight = decltype(weight);
      launch_kernel(width > 1 ? dot_products<Input, Weight, kVectorWidth> : dot_products<Input, Weight, 1>,
                    one_thread_each(conv_.output.count() * kWarpSize), weights_.refresh(dispatch, stream),
                    conv);
    };
    const auto with_weights = [&](auto value) {
      weight_type_ == DataType::Float16 ? launch_for(value, __half{}) : launch_for(value, float{});
    };
    input.type == DataType::Float16 ? with_weights(__half{}) : with_weights(float{});
  }

 private:
  static Tensor pack(const ConvWeights& filter, DataType type, int threads) {
    const std::int64_t length = filter.extents().per_output();
    Tensor rows(type, {filter.extents().count()});
    prefer_huge_pages(rows.bytes());
    ThreadPool(threads).run(filter.extents().outputs, [&](std::int64_t output, int /*thread*/) {
      if (type == DataType::Float32)
        return filter.read(output, rows.values<float>().subspan(output * length, length));
      std::vector<float> weights(length);
      filter.read(output, weights);
      require_fp16_range(weights);
      std::transform(weights.begin(), weights.end(), &rows.values<Half>()[output * length],
                     [](float weight) { return Half(weight); });
    });
    return rows;
  }

  Convolution conv_;
  DataType weight_type_;
  DeviceWeights weights_;
  DeviceMemory bias_;
};

}  // namespace

std::unique_ptr<CudaKernel> make_dot_products(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context) {
  constexpr std::int64_t kMaxResults = 1 << 13;
  constexpr int kFewChannels = 4;
  constexpr int kMinK = 256;
  const ConvolutionSource& source = conv.sources[0];
  const bool is_plain = conv.sources.size() == 1 && source.upsample == 1 && is_float(source.view.type) &&
                        conv.border == Border::Constant && conv.groups == 1 && conv.phases() == 1 &&
                        !conv.max_pool && !conv.norm && !conv.gate && !conv.layer_norm;
  const bool is_vector = conv.is_pointwise() && conv.result_rows() * conv.result_columns() == 1 &&
                         conv.output.shape[Batch] <= kFewChannels;
  const bool is_narrow = conv.output_channels() <= kFewChannels &&
                         conv.filter.extents().per_output() >= kMinK &&
                         has_vectors(source.view, kVectorWidth);
  if (!is_plain || conv.output.count() > kMaxResults || (!is_vector && !is_narrow)) return nullptr;
  return std::make_unique<DotProducts>(conv, gpu, context);
}

}  // namespace impasto::cuda
