// Chooses the method for each convolution, by estimates of their costs. Nothing is timed.
#include <algorithm>

#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

bool is_depthwise(const Convolution& conv) {
  return conv.groups > 1 && conv.groups == conv.input_channels() && conv.groups == conv.filter_channels();
}

Proposal cheapest(const Request& request) {
  const Convolution& conv = request.conv;
  std::vector<Proposal> proposals;
  if (conv.layer_norm || conv.gate) {
    (is_depthwise(conv) ? propose_depthwise : propose_direct)(request, proposals);
  } else {
    for (const auto propose :
         {propose_direct, propose_depthwise, propose_dots, propose_planar, propose_winograd, propose_amx})
      propose(request, proposals);
  }
  return *std::ranges::min_element(proposals, {}, &Proposal::cost);
}

/// Layer norms and gates are for the direct and the depthwise method. Others may be faster in bf16, for few
/// outputs, or under a window.
bool suits_norm_and_gate(const Convolution& conv, Precision precision) {
  constexpr int kMaxGatedOutputs =
      256;  // A tile's sums wait in the cache. More would leave it too few pixels.
  const auto is_upsampled = [](const Upsampled& operand) { return operand.upsample > 1; };
  if (conv.gate &&
      (conv.filter_channels() > kMaxGatedOutputs || conv.max_pool || conv.norm ||
       conv.operands.size() + 1 >= kMaxChainInputs || std::ranges::any_of(conv.operands, is_upsampled)))
    return false;
  return is_depthwise(conv) || (conv.is_pointwise() && conv.groups == 1 && precision != Precision::Bf16 &&
                                conv.output_channels() > PlanarProduct::kMaxOutputs);
}

}  // namespace

bool accepts(const Convolution& conv, Precision precision) {
  if (conv.hidden || ((conv.layer_norm || conv.gate) && !suits_norm_and_gate(conv, precision))) return false;
  if (conv.operands.size() >= kMaxChainInputs || !to_bytecode(conv.epilogue, FirstInput::InRegister))
    return false;
  // The pixels of a dilated convolution's tile are not neighbours.
  if (conv.max_pool && (conv.rows.dilation > 1 || conv.columns.dilation > 1)) return false;
  return !conv.norm || is_float(conv.output.type);
}

bool prefers_phases(const Convolution& conv, const Machine& machine, Precision precision) {
  return !cheapest({conv, machine, precision}).folds_upsampling;
}

std::unique_ptr<Kernel> compile(const Convolution& conv, const Setup& setup) {
  return cheapest({conv, *setup.machine, setup.context.precision}).build(conv, setup);
}

}  // namespace impasto::cpu
