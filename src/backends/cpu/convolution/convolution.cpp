// Chooses the method for each convolution, by estimates of their costs. Nothing is timed.
#include <algorithm>

#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

Proposal cheapest(const Request& request) {
  std::vector<Proposal> proposals;
  for (const auto propose :
       {propose_direct, propose_depthwise, propose_dots, propose_planar, propose_winograd, propose_amx}) {
    if (!request.conv.layer_norm || propose == propose_direct) propose(request, proposals);
  }
  return *std::ranges::min_element(proposals, {}, &Proposal::cost);
}

}  // namespace

bool accepts(const Convolution& conv, Precision precision) {
  if (conv.hidden || conv.gate) return false;
  // Only the direct method normalises its pixels. Others are faster in bf16, or for few outputs.
  if (conv.layer_norm &&
      (precision == Precision::Bf16 || conv.output_channels() <= PlanarProduct::kMaxOutputs))
    return false;
  if (conv.operands.size() >= kMaxChainInputs || !to_chain(conv.epilogue, FirstInput::InRegister))
    return false;
  // The pixels of a dilated convolution's tile are not neighbours.
  if (conv.max_pool && (conv.rows.dilation > 1 || conv.columns.dilation > 1)) return false;
  return !conv.norm || is_real(conv.output.type);
}

bool prefers_phases(const Convolution& conv, const Machine& machine, Precision precision) {
  return !cheapest({conv, machine, precision}).folds_upsampling;
}

std::unique_ptr<Kernel> compile(const Convolution& conv, const Setup& setup) {
  return cheapest({conv, *setup.machine, setup.context.precision}).build(conv, setup);
}

}  // namespace impasto::cpu
