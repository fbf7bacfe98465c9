// RealPLKSR, which is PLKSR (Lee et al., 2024) with norms, and optionally with DySample (Liu et al., 2023).
#include "base/fail.h"
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

Value partial_large_kernel_block(const Module& block, const Value& input) {
  constexpr std::int64_t kNormGroups = 4;
  Value x = block.has("layer_norm") ? block["layer_norm"].layer_norm_2d(input) : input;
  x = block["channel_mixer.2"].conv(block["channel_mixer.0"].conv(x).mish());
  const std::int64_t part = block["lk.conv.weight"].extent(0);
  x = concat({block["lk.conv"].conv(x.narrow(1, 0, part)), x.narrow(1, part, x.channels() - part)}, 1);
  if (block.has("attn")) x = x * block["attn.f.0"].conv(x).sigmoid();
  x = block["refine"].conv(x);
  return (block.has("norm") ? block["norm"].group_norm(x, kNormGroups) : x) + input;
}

/// Upsamples each group of channels by sampling it bilinearly at predicted positions.
Value dysample(const Module& layer, const Value& x, std::int64_t scale) {
  // The offsets are in pixels: first every group's and sub-pixel's x, and then their y.
  const Value offsets =
      layer["offset"].conv(x) * layer["scope"].conv(x).sigmoid() * 0.5 + layer["init_pos"].value();
  const std::int64_t groups = offsets.channels() / (2 * scale * scale);
  if (groups == 0) fail("its DySample has too few offsets");
  const auto [height, width] = x.size();
  GraphBuilder& graph = x.graph();
  const auto as_float = [&](const Value& value) {
    return Value(graph, graph.cast(value, DataType::Float32));
  };
  const Value plane = concat({height, width}, 0);
  const Value centres = concat({as_float(width.arange()).unsqueeze({0, 1}).apply("Expand", {plane}),
                                as_float(height.arange()).unsqueeze({0, 2}).apply("Expand", {plane})},
                               0) +
                        0.5;
  const Value sides = as_float(concat({width, height}, 0)).reshape({2, 1, 1});
  const Value positions =
      (offsets.reshape(concat({x.integers({0, 2, -1}), plane}, 0)) + centres.unsqueeze({1})) * 2 /
          sides.unsqueeze({1}) -
      1;
  const Value large = plane * x.integers({scale});
  const Value grid = positions.reshape(concat({x.integers({0, -1}), plane}, 0))
                         .pixel_shuffle(scale)
                         .reshape(concat({x.integers({0, 2, groups}), large}, 0))
                         .permute({0, 2, 3, 4, 1})
                         .reshape(concat({x.integers({-1}), large, x.integers({2})}, 0));
  const Value sampled = x.reshape(concat({x.integers({-1, x.channels() / groups}), plane}, 0))
                            .apply("GridSample", {grid}, {{"padding_mode", std::string("border")}})
                            .reshape(concat({x.integers({-1, x.channels()}), large}, 0));
  return layer.has("end_conv") ? layer["end_conv"].conv(sampled) : sampled;
}

}  // namespace

Value real_plksr(const Module& net) {
  const Module layers = net["feats"];
  const Value input = layers[0].input();
  Value x = layers[0].conv(input);
  int next = 1;
  for (; layers[next].exists(); ++next) x = partial_large_kernel_block(layers[next], x);
  x = layers[next + 1].conv(x);  // A dropout has the number between.
  const std::int64_t scale = shuffle_factor(x.channels(), input.channels());
  if (!net.has("to_img")) return x.pixel_shuffle(scale) + input.upsample_nearest(scale);

  const Value repeated =
      input.unsqueeze({2}).apply("Expand", {x.integers({scale * scale, 1, 1})}).reshape(x.apply("Shape"));
  return dysample(net["to_img"], x + repeated, scale);
}

}  // namespace impasto::architectures
