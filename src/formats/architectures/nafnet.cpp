// NAFNet, the Nonlinear Activation Free Network (Chen et al., 2022): a U-Net whose only non-linearities are
// products.
#include "base/fail.h"
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

Value simple_gate(const Value& x) {
  const std::vector<Value> halves = x.chunk(2, 1);
  return halves[0] * halves[1];
}

Value naf_blocks(const Module& sequence, Value x) {
  for (const Module& block : sequence.children()) {
    const Value mixed =
        simple_gate(block["conv2"].conv(block["conv1"].conv(block["norm1"].layer_norm_2d(x))));
    x = x + block["conv3"].conv(mixed * block["sca.1"].conv(mixed.global_average())) * block["beta"].value();
    const Value hidden = simple_gate(block["conv4"].conv(block["norm2"].layer_norm_2d(x)));
    x = x + block["conv5"].conv(hidden) * block["gamma"].value();
  }
  return x;
}

}  // namespace

Value nafnet(const Module& net) {
  constexpr int kMaxLevels = 10;
  const auto levels = static_cast<int>(net["downs"].children().size());
  if (levels > kMaxLevels) fail("it has more than {} levels", kMaxLevels);
  const Value input = net["intro"].input();
  const Value padded = input.pad_to_multiple(1 << levels, "constant");
  Value x = net["intro"].conv(padded);
  std::vector<Value> skips;
  for (int level = 0; level < levels; ++level) {
    skips.push_back(naf_blocks(net["encoders"][level], x));
    x = net["downs"][level].conv(skips.back(), {.stride = 2, .padding = 0});
  }
  x = naf_blocks(net["middle_blks"], x);
  for (int level = 0; level < levels; ++level)
    x = naf_blocks(net["decoders"][level],
                   net["ups"][level][0].conv(x).pixel_shuffle(2) + skips.rbegin()[level]);
  return (net["ending"].conv(x) + padded).crop(input.size());
}

}  // namespace impasto::architectures
