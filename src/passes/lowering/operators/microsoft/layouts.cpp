// The operators with which ONNX Runtime's optimiser changes the layout of images: NHWC, and the blocked
// layout NCHWc, with one vector of channels in each block. Impasto chooses its own layouts, so it undoes
// both.
//
// A blocked image is held as the plain NCHW tensor that it stands for, including the channels that pad its
// last block. formats/onnx_nchwc.h prepares the graph for that.
#include <hwy/targets.h>

#include <array>

#include "base/arithmetic.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"
#include "passes/lowering/operators/microsoft/common.h"

namespace impasto::lowering {
namespace {

Value nhwc_max_pool(const Call& call) {
  return channels_last(lower_as(call, "MaxPool", {channels_first(call.input(0))}, call.attributes()));
}

/// Lowers NhwcConv, whose weights are channels-last too, or NhwcFusedConv, whose weights have ONNX's layout.
template <bool has_nhwc_weights>
Value nhwc_conv(const Call& call) {
  const Value weights = channels_first(call.weights(1), has_nhwc_weights);
  const Value result = lower_as(
      call, "Conv", {channels_first(call.input(0)), weights, call.optional_input(2)}, call.attributes());
  return finish_fused_conv(call, channels_last(result), call.optional_input(3));
}

/// ONNX Runtime's blocks have 8 channels on x86 processors without AVX-512, and 16 on all others.
std::int64_t native_block_size() {
#if HWY_ARCH_X86
  if ((hwy::SupportedTargets() & HWY_AVX3) == 0) return 8;
#endif
  return 16;
}

/// Returns the block size. If the file does not reveal it, this assumes the native one, as ONNX Runtime
/// always does.
std::int64_t nchwc_block_size(const Call& call) {
  const std::int64_t block = call.integer("block_size", native_block_size());
  if (block != 8 && block != 16) fail("its block size is {}, not 8 or 16", block);
  if (!call.has("block_size")) {
    call.builder().note(
        fmt::format("the model was saved in the NCHWc layout of one processor, and does not say which; "
                    "assumed this one's "
                    "blocks of {} channels. If the result is wrong, save the model at the optimisation level "
                    "\"extended\"",
                    block));
  }
  return block;
}

Value reorder_input(const Call& call) {
  const Value x = channels_first(call.input(0), call.flag("channels_last"));
  return pad_axis(x, 1, 0, round_up(x.shape[1], nchwc_block_size(call)) - x.shape[1]);
}

Value reorder_output(const Call& call) {
  const Value& x = call.input(0);
  require_rank(x, 2);
  const std::int64_t channels = call.integer("channels");
  if (channels < 1 || channels > x.shape[1]) fail("it takes {} channels of {}", channels, x.shape[1]);
  return channels_last(slice(x, 1, 0, channels), call.flag("channels_last"));
}

/// Reorders blocked weights, which declare [output, input, row, column] but are stored as [output block,
/// input block, row, column, input, output]. With fewer inputs than a block, as in first and depthwise
/// layers, each input is a block.
Value unblocked_weights(const Value& weights, std::int64_t block) {
  const Shape& shape = weights.shape;
  if (weights.rank() != 4 || shape[0] % block != 0 || (shape[1] > block && shape[1] % block != 0))
    fail("weights of shape {} do not fill blocks of {} channels", to_string(shape), block);
  const std::int64_t inputs = shape[1] < block ? 1 : block;
  const Value blocks =
      reshape(weights, {shape[0] / block, shape[1] / inputs, shape[2], shape[3], inputs, block});
  return reshape(transpose(blocks, {0, 5, 1, 4, 2, 3}), shape);
}

Value nchwc_conv(const Call& call) {
  const std::int64_t block = nchwc_block_size(call);
  const Value weights =
      call.from_inputs("weights", {1}, [&] { return unblocked_weights(call.input(1), block); });
  const Value result =
      lower_as(call, "Conv", {call.input(0), weights, call.optional_input(2)}, call.attributes());
  return finish_fused_conv(call, result, call.optional_input(3));
}

Value nchwc_upsample(const Call& call) {
  const Shape factors = call.integers("scales");
  const Value scales = call.builder().constant(Tensor::integers(factors).converted(DataType::Float32));
  return lower_as(
      call, "Resize", {call.input(0), std::nullopt, scales},
      {{"mode", call.text("mode", "nearest")},
       {"nearest_mode", "floor"},
       {"coordinate_transformation_mode", call.text("coordinate_transformation_mode", "asymmetric")}});
}

Value nchwc_average_pool(const Call& call) { return lower_as(call, "AveragePool"); }
Value nchwc_max_pool(const Call& call) { return lower_as(call, "MaxPool"); }
Value nchwc_global_average_pool(const Call& call) { return lower_as(call, "GlobalAveragePool"); }
Value nchwc_global_max_pool(const Call& call) { return lower_as(call, "GlobalMaxPool"); }

constexpr auto kMicrosoftLayoutOperators = std::to_array<Operator>({
    {"com.microsoft.NhwcConv", 1, 3,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides",
     nhwc_conv<true>},
    {"com.microsoft.NhwcFusedConv", 1, 4, kFusedConvAttributes, nhwc_conv<false>},
    {"com.microsoft.NhwcMaxPool", 1, 1,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode dilations kernel_shape pads strides",
     nhwc_max_pool},
    {"com.microsoft.nchwc.AveragePool", 1, 1,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode count_include_pad dilations kernel_shape pads "
     "strides",
     nchwc_average_pool},
    {"com.microsoft.nchwc.Conv", 1, 4,
     "activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params "
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID block_size dilations group kernel_shape pads strides",
     nchwc_conv},
    {"com.microsoft.nchwc.GlobalAveragePool", 1, 1, "", nchwc_global_average_pool},
    {"com.microsoft.nchwc.GlobalMaxPool", 1, 1, "", nchwc_global_max_pool},
    {"com.microsoft.nchwc.MaxPool", 1, 1,
     "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode dilations kernel_shape pads storage_order "
     "strides",
     nchwc_max_pool},
    {"com.microsoft.nchwc.ReorderInput", 1, 1, "block_size channels_last", reorder_input},
    {"com.microsoft.nchwc.ReorderOutput", 1, 1, "channels channels_last", reorder_output},
    {"com.microsoft.nchwc.Upsample", 1, 1,
     "coordinate_transformation_mode=asymmetric|align_corners|half_pixel mode=nearest|linear scales",
     nchwc_upsample},
});

}  // namespace

Operators microsoft_layout_operators() { return kMicrosoftLayoutOperators; }

}  // namespace impasto::lowering
