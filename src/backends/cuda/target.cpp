#include "backends/cuda/target.h"

#include "backends/cuda/convolution/choice.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {

bool accepts(const Primitive& fused, const Gpu& gpu, Precision precision) {
  return std::visit(
      Overloaded{
          [&](const Convolution& conv) { return accepts_convolution(conv, gpu, precision); },
          [](const Elementwise& map) { return fits_elementwise_kernel(map); },
          [](const Resample& resample) { return fits_resample_kernel(resample); },
          [&](const Attention& attention) { return fits_attention_kernel(attention, precision); },
          [](const ChannelAttention& attention) { return fits_attention_kernel(attention); },
          [](const auto& /*other*/) { return true; },
      },
      fused);
}

}  // namespace impasto::cuda
