// The fused layers that ONNX Runtime's optimiser saves. Each is decomposed, and Impasto's own passes fuse it
// again.
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/microsoft/common.h"

namespace impasto::lowering {
namespace {

Value plus_input(const Call& call, const Value& x, int index) {
  return call.has_input(index) ? x + call.input(index) : x;
}

Value fused_conv(const Call& call) {
  return finish_fused_conv(call, lower_as(call, "Conv"), call.optional_input(3));
}

/// Lowers FusedGemm. The activation's attributes are those of the node that start with `activation_`.
Value fused_gemm(const Call& call) {
  Value product = lower_as(call, "Gemm");
  if (!call.has("activation")) return product;
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (call.has("activation_" + name)) parameters[name] = call.float32("activation_" + name, 0);
  }
  return lower_as(call, call.text("activation"), {product}, parameters);
}

/// Returns the operand `name`, A or B, of a FusedMatMul. With `transBatch`, the first axis belongs to the
/// matrices, and the batch axes follow it.
Value fused_matmul_operand(const Call& call, Value x, const std::string& name) {
  if (x.rank() < 2) return x;
  if (call.flag("transBatch" + name)) x = move_axis(x, 0, x.rank() - 2);
  return call.flag("trans" + name) ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Value fused_matmul(const Call& call) {
  return matmul(fused_matmul_operand(call, call.input(0), "A"),
                fused_matmul_operand(call, call.weights(1), "B")) *
         call.float32("alpha", 1);
}

Value bias_gelu(const Call& call) { return lower_as(call, "Gelu", {plus_input(call, call.input(0), 1)}); }

Value tanh_gelu(const Call& call, const Value& x) {
  return lower_as(call, "Gelu", {x}, {{"approximate", "tanh"}});
}

Value fast_gelu(const Call& call) { return tanh_gelu(call, plus_input(call, call.input(0), 1)); }

Value gemm_fast_gelu(const Call& call) {
  return tanh_gelu(call, plus_input(call, lower_as(call, "MatMul"), 2));
}

Value quick_gelu(const Call& call) {
  return lower_as(call, "Swish", {call.input(0)}, {{"alpha", call.float32("alpha", 1.702F)}});
}

/// Lowers BiasSplitGelu, in which the second half of the channels gates the first.
Value bias_split_gelu(const Call& call) {
  const Value x = call.input(0) + call.input(1);
  require_rank(x, 1);
  const std::int64_t half = x.shape.back() / 2;
  return lower_as(call, "GeGLU",
                  {slice(x, x.rank() - 1, half, x.shape.back() - half), slice(x, x.rank() - 1, 0, half)});
}

Value bias_add(const Call& call) { return call.input(0) + call.input(1) + call.input(2); }

/// Lowers BiasSoftmax. The axis and all that follow it are flattened into one, as in Softmax before opset 13.
Value bias_softmax(const Call& call) {
  return lower_as(call, "Softmax", {call.input(0) + call.input(1)}, call.attributes(), 11);
}

/// Lowers the Memcpy nodes that a model optimised for a GPU has around nodes that stayed on the host.
Value device_copy(const Call& call) { return lower_as(call, "Identity"); }

Value simplified_layer_norm(const Call& call) { return lower_as(call, "RMSNormalization"); }

/// Lowers a residual addition and its layer norm or, if `centers` is false, its RMS norm, which has no beta.
template <bool centers>
Value skip_layer_norm(const Call& call) {
  const float epsilon = call.float32("epsilon", 1e-12F);
  const Value sum = plus_input(call, call.input(0), centers ? 4 : 3) + call.input(1);
  require_rank(sum, 1);
  call.set_output(3, sum);
  if (call.has_output(1) || call.has_output(2)) {
    const Value mean = reduce(Reduce::Kind::Mean, sum, {sum.rank() - 1});
    const Value deviation = centers ? sum - mean : sum;
    const Value variance = reduce(Reduce::Kind::Mean, deviation * deviation, {sum.rank() - 1});
    call.set_output(1, mean);
    call.set_output(2, 1 / map(Op::Sqrt, variance + epsilon));
  }
  return lower_as(call, centers ? "LayerNormalization" : "RMSNormalization",
                  {sum, call.input(2), centers ? call.optional_input(3) : std::nullopt},
                  {{"epsilon", epsilon}});
}

/// Lowers GroupNorm, and SkipGroupNorm, which first adds a residual and a bias. The activation 1 is SiLU.
Value fused_group_norm(const Call& call) {
  const bool is_channels_last = call.flag("channels_last", true);
  Value x = channels_first(call.input(0), is_channels_last);
  if (call.has_input(4)) x = x + along_axis(call.input(4), 1, x.rank());
  if (call.has_input(3)) {
    const Value skip = channels_first(call.input(3), is_channels_last);
    x = x + (skip.rank() == 2 ? reshape(skip, joined(skip.shape, Shape(x.rank() - 2, 1))) : skip);
    call.set_output(1, channels_last(x, is_channels_last));
  }
  x = lower_as(call, "GroupNormalization", {x, call.input(1), call.input(2)},
               {{"num_groups", call.integer("groups")}, {"epsilon", call.float32("epsilon", 1e-5F)}});
  return channels_last(call.flag("activation") ? lower_as(call, "Swish", {x}) : x, is_channels_last);
}

Value contrib_grid_sample(const Call& call) { return lower_as(call, "GridSample"); }

constexpr auto kMicrosoftFusedOperators = std::to_array<Operator>({
    {"MemcpyFromHost", 1, 1, "", device_copy},
    {"MemcpyToHost", 1, 1, "", device_copy},
    {"SimplifiedLayerNormalization", 1, 2, "axis epsilon stash_type=<type>", simplified_layer_norm},
    {"com.microsoft.BiasAdd", 1, 3, "", bias_add},
    {"com.microsoft.BiasGelu", 1, 2, "", bias_gelu},
    {"com.microsoft.BiasSoftmax", 1, 2, "axis is_inner_broadcast", bias_softmax},
    {"com.microsoft.BiasSplitGelu", 1, 2, "", bias_split_gelu},
    {"com.microsoft.FastGelu", 1, 2, "", fast_gelu},
    {"com.microsoft.FusedConv", 1, 4, kFusedConvAttributes, fused_conv},
    {"com.microsoft.FusedGemm", 1, 3,
     "activation=Elu|HardSigmoid|LeakyRelu|ParametricSoftplus|Relu|ScaledTanh|Selu|Sigmoid|Softplus|Softsign|"
     "Tanh|ThresholdedRelu activation_alpha activation_beta activation_gamma alpha beta transA transB",
     fused_gemm},
    {"com.microsoft.FusedMatMul", 1, 2, "alpha transA transB transBatchA transBatchB", fused_matmul},
    {"com.microsoft.Gelu", 1, 1, "", bias_gelu},
    {"com.microsoft.GemmFastGelu", 1, 3, "", gemm_fast_gelu},
    {"com.microsoft.GridSample", 1, 2,
     "align_corners mode=nearest|bilinear|bicubic padding_mode=zeros|border|reflection", contrib_grid_sample},
    {"com.microsoft.GroupNorm", 1, 3, "activation channels_last epsilon groups", fused_group_norm},
    {"com.microsoft.QuickGelu", 1, 1, "alpha", quick_gelu},
    {"com.microsoft.SkipGroupNorm", 1, 5, "activation channels_last epsilon groups", fused_group_norm, 2},
    {"com.microsoft.SkipLayerNormalization", 1, 5, "epsilon", skip_layer_norm<true>, 4},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 4, "epsilon", skip_layer_norm<false>, 4},
    {"com.microsoft.TransposeMatMul", 1, 2, "alpha transA transB", fused_matmul},
});

}  // namespace

Value finish_fused_conv(const Call& call, Value result, const std::optional<Value>& residual) {
  if (residual) result = result + *residual;
  if (!call.has("activation")) return result;
  const std::string activation = call.text("activation");
  const std::vector<float> numbers =
      call.has("activation_params") ? call.floats("activation_params") : std::vector<float>();
  if (activation == "Clip") {
    if (numbers.size() != 2) fail("its Clip has {} parameters, not 2", numbers.size());
    return clamp(result, numbers[0], numbers[1]);
  }
  Attributes parameters;
  if (!numbers.empty()) parameters["alpha"] = numbers[0];
  if (numbers.size() > 1) parameters["beta"] = numbers[1];
  return lower_as(call, activation, {result}, parameters);
}

Operators microsoft_fused_operators() { return kMicrosoftFusedOperators; }

}  // namespace impasto::lowering
