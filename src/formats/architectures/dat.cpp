// DAT, the Dual Aggregation Transformer (Chen et al., 2023): blocks of attention within rectangular windows
// and across channels in turn, each gated by a depthwise convolution beside it.
#include <algorithm>

#include "base/fail.h"
#include "formats/architectures/architectures.h"
#include "formats/architectures/swin_layers.h"

namespace impasto::architectures {
namespace {

/// Half of the channels attend in wide windows, and the other half in tall ones.
class RectangleAttention {
 public:
  RectangleAttention(const Extents& size, Windows::Sides window)
      : size_(size),
        padding_{shortfall(size.height, std::ranges::max(window)),
                 shortfall(size.width, std::ranges::max(window))} {
    const Extents padded{size.height + padding_.height, size.width + padding_.width};
    for (const bool is_shifted : {false, true}) {
      windows_.emplace_back(padded, window, is_shifted);
      windows_.emplace_back(padded, Windows::Sides{window[1], window[0]}, is_shifted);
    }
  }

  Value operator()(const Module& branches, const Value& qkv, bool is_shifted) const {
    const Value pads =
        concat({qkv.integers({0, 0, 0, 0, 0}), padding_.height, padding_.width, qkv.integers({0})}, 0);
    const std::vector<Value> halves = qkv.apply("Pad", {pads}).chunk(6, -1);
    std::vector<Value> results;
    for (const int half : {0, 1}) {
      const Windows& windows = windows_[2 * int{is_shifted} + half];
      const Module branch = branches[half];
      const Value table = dynamic_position_bias(branch["pos"], branch["rpe_biases"].value());
      const Value attended =
          attention(windows.split(halves[half]), windows.split(halves[2 + half]),
                    windows.split(halves[4 + half]), table.channels(),
                    {position_bias(table, branch["relative_position_index"].value()), windows.mask()});
      results.push_back(windows.merge(attended).crop(size_, 1));
    }
    return concat(results, -1);
  }

 private:
  /// A small MLP computes the bias from each offset between two pixels.
  static Value dynamic_position_bias(const Module& mlp, const Value& offsets) {
    Value x = mlp["pos_proj"].linear(offsets);
    for (const char* name : {"pos1", "pos2", "pos3"})
      x = mlp[name][2].linear(mlp[name][0].layer_norm(x).relu());
    return x;
  }

  Extents size_;
  Extents padding_;
  std::vector<Windows> windows_;
};

/// The last of the offsets between two pixels of a window is its size minus 1.
Windows::Sides window_of(const Module& offsets) {
  const std::int64_t count = offsets.extent(0);
  const Tensor table = offsets.load().converted(DataType::Int32);
  const std::span last = table.values<std::int32_t>().last(std::min<std::size_t>(table.count(), 2));
  const Windows::Sides sides{std::int64_t{last.front()} + 1, std::int64_t{last.back()} + 1};
  if (std::ranges::min(sides) < 1 || std::ranges::max(sides) > count ||
      (2 * sides[0] - 1) * (2 * sides[1] - 1) != count)
    fail("its offsets are not those of a window");
  return sides;
}

/// The two gates of the adaptive interaction module have the same layers, numbered from `first`.
Value interaction(const Module& layers, int first, const Value& x) {
  return layers[first + 3].conv(layers[first + 1].batch_norm(layers[first].conv(x)).gelu()).sigmoid();
}

/// Each of the two maps is gated by the other: one by its channels' means, and one by its pixels.
Value interact(const Module& layer, const Value& gated_by_channel, const Value& gated_by_pixel) {
  return gated_by_channel * interaction(layer["channel_interaction"], 1, gated_by_pixel.global_average()) +
         gated_by_pixel * interaction(layer["spatial_interaction"], 0, gated_by_channel);
}

Value spatial_gate_feed_forward(const Module& layer, const Value& map) {
  const std::vector<Value> halves = layer["fc1"].linear(map).gelu().chunk(2, -1);
  const Value gate = layer["sg.conv"].conv(layer["sg.norm"].layer_norm(halves[1]).channels_first());
  return layer["fc2"].linear(halves[0] * gate.channels_last());
}

}  // namespace

Value dat(const Module& net) {
  const Value input = net["conv_first"].input();
  const Value mean = div2k_mean(input);
  const Value x = input - mean;
  const Extents size = x.size();
  const RectangleAttention rectangles(size, window_of(net["layers.0.blocks.0.attn.attns.0.rpe_biases"]));
  const Windows whole(size, size, Windows::Kind::Block);

  const auto aggregate = [&](const Module& layer, const Value& map, bool is_shifted) {
    layer.ignore("attn_mask_0");
    layer.ignore("attn_mask_1");
    const Value qkv = layer["qkv"].linear(map);
    const Value values = qkv.chunk(3, -1)[2].channels_first();
    const Value local = layer["dwconv.1"].batch_norm(layer["dwconv.0"].conv(values)).gelu();
    if (layer.has("attns"))
      return interact(layer, rectangles(layer["attns"], qkv, is_shifted).channels_first(), local);
    const std::vector<Value> tokens = whole.split(qkv).chunk(3, -1);
    const Value attended = channel_attention(tokens[0], tokens[1], tokens[2], layer["temperature"]);
    return interact(layer, local, whole.merge(attended).channels_first());
  };
  const auto blocks = [&](const Module& group, int position, Value map) {
    for (int i = 0; group["blocks"][i].exists(); ++i) {
      const Module block = group["blocks"][i];
      const bool is_shifted = i % 4 == (position % 2 == 0 ? 2 : 0);
      const Value aggregated = aggregate(block["attn"], block["norm1"].layer_norm(map), is_shifted);
      map = map + block["attn.proj"].linear(aggregated.channels_last());
      map = map + spatial_gate_feed_forward(block["ffn"], block["norm2"].layer_norm(map));
    }
    return map;
  };
  const Value features = deep_features(net, net["before_RG.1"], net["conv_first"].conv(x), blocks);
  return reconstruct(net, features, x, input.channels()).picture + mean;
}

}  // namespace impasto::architectures
