// SRVGGNetCompact, of Real-ESRGAN (Wang et al., 2021): a plain chain that predicts what nearest upsampling
// misses.
#include "formats/architectures/architectures.h"

namespace impasto::architectures {

Value compact(const Module& net) {
  const Module body = net["body"];
  const Value input = body[0].input();
  Value x = body[0].conv(input);
  for (int i = 1; body[i].exists(); i += 2) x = body[i + 1].conv(body[i].prelu(x));
  const std::int64_t scale = shuffle_factor(x.channels(), input.channels());
  return x.pixel_shuffle(scale) + input.upsample_nearest(scale);
}

}  // namespace impasto::architectures
