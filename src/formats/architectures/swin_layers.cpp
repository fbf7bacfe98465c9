#include "formats/architectures/swin_layers.h"

#include "base/fail.h"

namespace impasto::architectures {
namespace {

constexpr float kSwinSlope = 0.2F;

/// The convolution before a residual connection may be one layer, a bottleneck of three, or absent.
Value closing_conv(const Module& layer, const Value& x) {
  if (!layer.has("0")) return layer.exists() ? layer.conv(x) : x;
  return layer[4].conv(layer[2].conv(layer[0].conv(x).leaky_relu(kSwinSlope)).leaky_relu(kSwinSlope));
}

}  // namespace

Value deep_features(const Module& net, const Module& first_norm, const Value& shallow,
                    const GroupBlocks& blocks) {
  Value map = shallow.channels_last();
  if (first_norm.exists()) map = first_norm.layer_norm(map);
  for (int position = 0; net["layers"][position].exists(); ++position) {
    const Module group = net["layers"][position];
    map = closing_conv(group["conv"], blocks(group, position, map).channels_first()).channels_last() + map;
  }
  return closing_conv(net["conv_after_body"], net["norm"].layer_norm(map).channels_first()) + shallow;
}

Reconstruction reconstruct(const Module& net, const Value& features, const Value& input,
                           std::int64_t colours) {
  constexpr float kDefaultSlope = 0.01F;
  constexpr std::int64_t kMaxScale = 64;
  if (!net.has("conv_before_upsample") && !net.has("upsample"))
    return {input + net["conv_last"].conv(features)};
  if (!net.has("conv_before_upsample")) {
    const Value x = net["upsample.0"].conv(features);
    const std::int64_t scale = shuffle_factor(x.channels(), colours);
    return {x.pixel_shuffle(scale), scale};
  }
  Value x = net["conv_before_upsample.0"].conv(features).leaky_relu(kDefaultSlope);
  std::int64_t scale = 1;
  for (const Module& layer : net["upsample"].children()) {
    const std::int64_t factor = shuffle_factor(layer["weight"].extent(0), x.channels());
    x = layer.conv(x).pixel_shuffle(factor);
    if ((scale *= factor) > kMaxScale) fail("it scales by more than {}", kMaxScale);
  }
  for (int number = 1; number <= 3 && net.has(fmt::format("conv_up{}", number)); ++number, scale *= 2)
    x = net[fmt::format("conv_up{}", number)].conv(x.upsample_nearest(2)).leaky_relu(kSwinSlope);
  if (net.has("conv_hr")) x = net["conv_hr"].conv(x).leaky_relu(kSwinSlope);
  return {net["conv_last"].conv(x), scale};
}

Value window_attention(const Module& layer, const Value& map, const Windows& windows, const Value& index) {
  const Module table = layer["relative_position_bias_table"];
  const std::vector<Value> qkv = layer["qkv"].linear(windows.split(map)).chunk(3, -1);
  const Value attended = attention(qkv[0], qkv[1], qkv[2], table.extent(1),
                                   {position_bias(table.value(), index), windows.mask()});
  return windows.merge(layer["proj"].linear(attended));
}

Value with_mlp(const Module& block, const Value& tokens) {
  return tokens + block["mlp.fc2"].linear(block["mlp.fc1"].linear(block["norm2"].layer_norm(tokens)).gelu());
}

}  // namespace impasto::architectures
