// RRDBNet, of ESRGAN (Wang et al., 2018), with the additions of ESRGAN+ and Real-ESRGAN.
#include "base/fail.h"
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

constexpr float kEsrganSlope = 0.2F;
constexpr double kResidualScale = 0.2;

/// The layers of the network, which three generations of code have named differently.
struct EsrganLayers {
  Module first;
  std::vector<Module> blocks;
  Module after_blocks;
  std::vector<Module> upsamplers;
  Module high_resolution;
  Module last;
};

/// The original release numbers its layers. Each upsampler takes three numbers, with its activation.
EsrganLayers numbered_layers(const Module& model) {
  std::vector<Module> blocks = model["1.sub"].children();
  const Module after_blocks = blocks.back();
  blocks.pop_back();
  std::vector<Module> upsamplers;
  int next = 2;
  for (; model[next + 1].exists(); next += 3) upsamplers.push_back(model[next + 1]);
  return {model[0], blocks, after_blocks, upsamplers, model[next], model[next + 2]};
}

EsrganLayers named_layers(const Module& net) {
  const auto either = [&](const std::string& basicsr, const std::string& older) {
    return net[net.has("body") ? basicsr : older];
  };
  std::vector<Module> upsamplers;
  for (int i = 1;; ++i) {
    const Module upsampler = either(fmt::format("conv_up{}", i), fmt::format("upconv{}", i));
    if (!upsampler.exists()) break;
    upsamplers.push_back(upsampler);
  }
  return {net["conv_first"],
          either("body", "RRDB_trunk").children(),
          either("conv_body", "trunk_conv"),
          upsamplers,
          either("conv_hr", "HRconv"),
          net["conv_last"]};
}

Value residual_dense_block(const Module& block, const Value& x) {
  std::vector<Value> features{x};
  const auto dense = [&](int number) {
    const Module layer = block[fmt::format("conv{}", number)];
    return (layer.has("0") ? layer[0] : layer).conv(concat(features, 1));
  };
  const bool is_plus = block.has("conv1x1");
  for (int number = 1; number <= 4; ++number) {
    Value grown = dense(number).leaky_relu(kEsrganSlope);
    if (is_plus && number == 2) grown = grown + block["conv1x1"].conv(x);
    if (is_plus && number == 4) grown = grown + features[2];
    features.push_back(grown);
  }
  return dense(5) * kResidualScale + x;
}

Value residual_in_residual(const Module& block, const Value& x) {
  Value y = x;
  for (int number = 1; number <= 3; ++number)
    y = residual_dense_block(block[fmt::format("{}{}", block.has("rdb1") ? "rdb" : "RDB", number)], y);
  return y * kResidualScale + x;
}

}  // namespace

Value esrgan(const Module& net) {
  const EsrganLayers layers = net.has("model.1.sub.0") ? numbered_layers(net["model"]) : named_layers(net);
  // Real-ESRGAN scales by 2 and by 1 with the network for 4, after a pixel unshuffle.
  const std::int64_t inputs = layers.first["weight"].extent(1);
  const std::int64_t colours = layers.last["weight"].extent(0);
  const std::int64_t unshuffle = inputs == 16 * colours ? 4 : inputs == 4 * colours ? 2 : 1;
  const std::int64_t scale =
      (std::int64_t{1} << std::min<std::size_t>(layers.upsamplers.size(), 20)) / unshuffle;

  const Value input = layers.first.input(unshuffle * unshuffle);
  const Value shallow =
      layers.first.conv(input.pad_to_multiple(unshuffle > 1 ? 4 : 1, "reflect").pixel_unshuffle(unshuffle));
  Value x = shallow;
  for (const Module& block : layers.blocks) x = residual_in_residual(block, x);
  x = layers.after_blocks.conv(x) + shallow;
  for (const Module& upsampler : layers.upsamplers)
    x = upsampler.conv(x.upsample_nearest(2)).leaky_relu(kEsrganSlope);
  x = layers.last.conv(layers.high_resolution.conv(x).leaky_relu(kEsrganSlope));
  return unshuffle > 1 && scale > 0 ? x.crop(input.size() * scale) : x;
}

}  // namespace impasto::architectures
