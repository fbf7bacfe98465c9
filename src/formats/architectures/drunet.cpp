// DRUNet, of DPIR (Zhang et al., 2021): a U-Net of residual blocks, whose last input channel is the level of
// the noise.
#include "base/fail.h"
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

/// Runs a sequence of residual blocks. Its one other layer halves or doubles the size.
Value drunet_level(const Module& level, Value x, bool upsamples) {
  for (const Module& layer : level.children()) {
    if (layer.has("res")) {
      x = layer["res.2"].conv(layer["res.0"].conv(x).relu()) + x;
    } else if (layer["weight"].extent(2) != 2) {
      fail("it does not resample by strided convolutions");
    } else {
      x = upsamples ? layer.conv_transpose(x, 2) : layer.conv(x, {.stride = 2, .padding = 0});
    }
  }
  return x;
}

}  // namespace

Value drunet(const Module& net) {
  constexpr int kLevels = 3;
  constexpr double kDefaultNoise = 15.0 / 255;
  const Value input = net["m_head"].input();
  std::vector<Value> skips{net["m_head"].conv(input.pad_to_multiple(1 << kLevels, "reflect"))};
  for (int level = 1; level <= kLevels; ++level)
    skips.push_back(drunet_level(net[fmt::format("m_down{}", level)], skips.back(), false));
  Value x = drunet_level(net["m_body"], skips.back(), false);
  for (int level = kLevels; level >= 1; --level)
    x = drunet_level(net[fmt::format("m_up{}", level)], x + skips[level], true);
  x = net["m_tail"].conv(x + skips[0]);
  if (input.channels() == x.channels() + 1)
    net.metadata()[fmt::format("impasto.channel.{}", input.channels())] = fmt::format("{:.6}", kDefaultNoise);
  return x.crop(input.size());
}

}  // namespace impasto::architectures
