#include "backends/cuda/convolution/mlp.h"

#include "backends/cuda/gemm/gemm_shape.h"
#include "backends/gpu/folded_norm.h"

namespace impasto::cuda {
namespace {

using mlp::kBlockBytes;
using mlp::kPanelChannels;

int panels_of(int channels) { return divide_up(channels, kPanelChannels); }
int outer_panels(const Convolution& conv) {
  return panels_of(std::max(conv.input_channels(), conv.output_channels()));
}
int hidden_panels(const Convolution& conv) { return panels_of(conv.filter.extents().inputs); }

/// The weights of one of the two layers, and their size in panels.
struct LayerWeights {
  static LayerWeights first_of(const Convolution& conv) {
    const HiddenLayer& hidden = *conv.hidden;
    return {hidden.filter, hidden.bias,        conv.layer_norm,
            hidden.gate,   outer_panels(conv), hidden_panels(conv) * (hidden.gate ? 2 : 1)};
  }
  static LayerWeights second_of(const Convolution& conv) {
    return {conv.filter, conv.bias, std::nullopt, std::nullopt, hidden_panels(conv), outer_panels(conv)};
  }

  int weight_bytes() const { return input_panels * output_panels * kBlockBytes; }
  int bytes() const { return weight_bytes() + output_panels * kPanelChannels * int{sizeof(float)}; }

  /// Returns the output channel at a position in the panels, or nothing for padding.
  std::optional<int> output_at(int place) const {
    const int panel = place / kPanelChannels;
    const int channels = filter.extents().outputs / (gate ? 2 : 1);
    const int channel = (gate ? panel / 2 : panel) * kPanelChannels + place % kPanelChannels;
    if (channel >= channels) return std::nullopt;
    return channel + (gate ? panel % 2 ^ gate->activated_half : 0) * channels;
  }

  DeviceMemory pack(const Program& program) const {
    std::vector<std::byte> packed(bytes());
    auto* fp16_weights = reinterpret_cast<Half*>(packed.data());
    auto* biases = reinterpret_cast<float*>(&packed[weight_bytes()]);
    std::vector<float> weights(filter.extents().inputs);
    for (int place = 0; place < output_panels * kPanelChannels; ++place) {
      const std::optional<int> output = output_at(place);
      if (!output) continue;
      filter.read(*output, weights);
      biases[place] = bias[*output];
      if (norm) fold_norm(*norm, program, weights, biases[place]);
      require_fp16_range(weights);
      // Column `2 * v + i` of a pair's MMA is output `i` of that pair in the panel's vector `v`.
      const int row =
          place % kVectorChannels / 2 * 8 + place % kPanelChannels / kVectorChannels * 2 + place % 2;
      for (int input = 0; input < std::ssize(weights); ++input) {
        const int block = place / kPanelChannels * input_panels + input / kPanelChannels;
        fp16_weights[(block * kPanelChannels + row) * kPanelChannels + input % kPanelChannels] =
            Half(weights[input]);
      }
    }
    return DeviceMemory(packed);
  }

  std::shared_ptr<const DeviceMemory> on_device(const Gpu& gpu, const CompileContext& context) const {
    std::string key = "cuda panels";
    for (const int value : {gpu.index, input_panels, output_panels, gate ? gate->activated_half : -1})
      key += ' ' + std::to_string(value);
    return context.weights.get(filter, key + folding_key(bias, norm, context.program),
                               [&] { return pack(context.program); });
  }

  const ConvWeights& filter;
  std::span<const float> bias;
  std::optional<FusedLayerNorm> norm;
  std::optional<Gate> gate;
  int input_panels;
  int output_panels;
};

class Mlp final : public CudaKernel {
 public:
  Mlp(Convolution flat, const Gpu& gpu, const CompileContext& context)
      : conv_(std::move(flat)),
        first_(LayerWeights::first_of(conv_).on_device(gpu, context)),
        second_(LayerWeights::second_of(conv_).on_device(gpu, context)),
        blocks_(std::min(divide_up(tiles(), block_warps()), gpu.multiprocessors)),
        shared_limit_(gpu.shared_bytes) {}

  std::string name() const override { return "fused mlp"; }
  std::int64_t work_items() const override { return divide_up(tiles(), tiles_per_round()); }
  bool is_reversible() const override { return true; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const auto layer = [](const DeviceMemory& packed, const LayerWeights& weights) {
      return mlp::Layer{packed.data(), weights.weight_bytes(), weights.bytes()};
    };
    const HiddenLayer& hidden = *conv_.hidden;
    mlp::launch(
        {.input = {dispatch, conv_.sources[0].view},
         .input_channels = conv_.input_channels(),
         .norm = LayerNormRstd(conv_),
         .first = layer(*first_, LayerWeights::first_of(conv_)),
         .second = layer(*second_, LayerWeights::second_of(conv_)),
         .outer_panels = outer_panels(conv_),
         .hidden_panels = hidden_panels(conv_),
         .is_gated = hidden.gate.has_value(),
         .activation = DeviceBytecode<float>(to_fp16_bytecode(hidden.gate, hidden.activation).value()),
         .store = {dispatch, conv_},
         .image_tiles = SmallDivisor(image_tiles()),
         .first_tile = static_cast<int>(dispatch.range.begin) * tiles_per_round(),
         .end_tile = std::min(static_cast<int>(dispatch.range.end) * tiles_per_round(), tiles()),
         .reversed_from = stream.is_reversed ? tiles() - 1 : 0},
        blocks_, shared_limit_, stream);
  }

 private:
  int image_tiles() const { return static_cast<int>(divide_up(conv_.result_columns(), mlp::kWarpPixels)); }
  int tiles() const { return static_cast<int>(conv_.output.shape[Batch]) * image_tiles(); }
  int block_warps() const { return mlp::block_threads(outer_panels(conv_)) / 32; }
  int tiles_per_round() const { return blocks_ * block_warps(); }

  Convolution conv_;
  std::shared_ptr<const DeviceMemory> first_;
  std::shared_ptr<const DeviceMemory> second_;
  int blocks_;
  int shared_limit_;
};

}  // namespace

bool fits_mlp(const Convolution& conv, const Gpu& gpu) {
  constexpr int kMaxHiddenChannels = 1024;
  const View& input = conv.sources[0].view;
  const bool is_narrow = outer_panels(conv) <= mlp::kMaxPanels && has_vectors(input, kVectorChannels);
  const bool is_bottleneck = outer_panels(conv) > mlp::kMaxPanels &&
                             outer_panels(conv) <= mlp::kMaxBottleneckPanels && hidden_panels(conv) == 1 &&
                             !conv.layer_norm && !conv.hidden->gate &&
                             has_aligned_lines(input, kVectorChannels);
  return (is_narrow || is_bottleneck) && conv.filter.extents().inputs <= kMaxHiddenChannels &&
         LayerWeights::first_of(conv).bytes() + LayerWeights::second_of(conv).bytes() <= gpu.shared_bytes &&
         input.type == DataType::Float16 && !conv.gate && fits_fp16_epilogue(conv, kVectorChannels) &&
         to_fp16_bytecode(conv.hidden->gate, conv.hidden->activation) && flattened(conv);
}

std::unique_ptr<CudaKernel> make_mlp(const Convolution& conv, const Gpu& gpu, const CompileContext& context) {
  return std::make_unique<Mlp>(flattened(conv).value(), gpu, context);
}

}  // namespace impasto::cuda
