// Omni-SR (Wang et al., 2023): attention over pixels and over channels, first within windows and then on a
// grid across the picture.
#include "formats/architectures/architectures.h"
#include "formats/architectures/attention.h"

namespace impasto::architectures {
namespace {

constexpr std::int64_t kOmniHeads = 4;

/// Returns the row of the bias table for each query and key of a window.
Tensor relative_positions(std::int64_t side) {
  const std::int64_t tokens = side * side;
  Tensor index(DataType::Int64, {tokens, tokens});
  for (std::int64_t i = 0; i < index.count(); ++i) {
    const std::int64_t query = i / tokens;
    const std::int64_t key = i % tokens;
    index.values<std::int64_t>()[i] =
        (query / side - key / side + side - 1) * (2 * side - 1) + query % side - key % side + side - 1;
  }
  return index;
}

Value inverted_bottleneck(const Module& layers, const Value& input) {
  const Value x = layers[2].conv(layers[0].conv(input).gelu()).gelu();
  const Module excite = layers["4.gate"];
  const Value gate = excite[3].linear(excite[1].linear(x.global_average().channels_last()).silu()).sigmoid();
  return layers[5].conv(x * gate.channels_first()) + input;
}

Value pixel_attention(const Module& layer, const Value& x, const Windows& windows, const Value& index) {
  const Value map = x.channels_last();
  const std::vector<Value> qkv =
      layer["fn.to_qkv"].linear(windows.split(layer["norm"].layer_norm(map))).chunk(3, -1);
  std::optional<Value> bias;
  if (layer.has("fn.rel_pos_bias")) bias = position_bias(layer["fn.rel_pos_bias.weight"].value(), index);
  const Value attended = attention(qkv[0], qkv[1], qkv[2], kOmniHeads, {bias});
  return (windows.merge(layer["fn.to_out.0"].linear(attended)) + map).channels_first();
}

Value depthwise_channel_attention(const Module& layer, const Value& x, const Windows& windows) {
  const Value maps = layer["fn.qkv_dwconv"].conv(layer["fn.qkv"].conv(layer["norm"].layer_norm_2d(x)));
  std::vector<Value> qkv = maps.chunk(3, 1);
  for (Value& part : qkv) part = windows.split(part.channels_last());
  const Value attended = channel_attention(qkv[0], qkv[1], qkv[2], layer["fn.temperature"]);
  return layer["fn.project_out"].conv(windows.merge(attended).channels_first()) + x;
}

Value gated_feed_forward(const Module& layer, const Value& x) {
  const std::vector<Value> halves =
      layer["fn.dwconv"].conv(layer["fn.project_in"].conv(layer["norm"].layer_norm_2d(x))).chunk(2, 1);
  return layer["fn.project_out"].conv(halves[0].gelu() * halves[1]) + x;
}

Value enhanced_spatial_attention(const Module& layer, const Value& x) {
  const Value fine = layer["conv1"].conv(x);
  const Value pooled = layer["conv2"]
                           .conv(fine, {.stride = 2, .padding = 0})
                           .apply("MaxPool", {}, {{"kernel_shape", Shape{7, 7}}, {"strides", Shape{3, 3}}});
  const Value context = layer["conv3"].conv(pooled).apply("Resize", {{}, {}, fine.apply("Shape")},
                                                          {{"mode", std::string("linear")}});
  return x * layer["conv4"].conv(context + layer["conv_f"].conv(fine)).sigmoid();
}

}  // namespace

Value omnisr(const Module& net) {
  constexpr std::int64_t kDefaultWindow = 8;
  const Module table = net["residual_layer.0.residual_layer.0.layer.2.fn.rel_pos_bias.weight"];
  const std::int64_t window = table.exists() ? (square_side(table.extent(0)) + 1) / 2 : kDefaultWindow;
  const Value input = net["input"].input();
  const Value shallow = net["input"].conv(input.pad_to_multiple(window, "constant"));
  const Value index(input.graph(), input.graph().constant(relative_positions(window)));
  const Extents size = shallow.size();
  const Value side = input.integers({window});
  const Windows blocks(size, {window, window});
  const Windows sparse_grid(size, {side, side}, Windows::Kind::Grid);
  const Windows dense_grid(size, {size.height / side, size.width / side}, Windows::Kind::Grid);

  Value x = shallow;
  for (const Module& group : net["residual_layer"].children()) {
    Value y = x;
    for (const Module& block : group["residual_layer"].children()) {
      const Module layers = block["layer"];
      if (!layers.exists()) {
        y = block.conv(y);
        continue;
      }
      y = pixel_attention(layers[2], inverted_bottleneck(layers["0.fn"], y), blocks, index);
      y = depthwise_channel_attention(layers[5], gated_feed_forward(layers[4], y), blocks);
      y = pixel_attention(layers[8], gated_feed_forward(layers[6], y), sparse_grid, index);
      y = depthwise_channel_attention(layers[11], gated_feed_forward(layers[10], y), dense_grid);
      y = gated_feed_forward(layers[12], y);
    }
    x = enhanced_spatial_attention(group["esa"], y + x);
  }
  x = net["up.0"].conv(net["output"].conv(x) + shallow);
  const std::int64_t scale = shuffle_factor(x.channels(), input.channels());
  return x.pixel_shuffle(scale).crop(input.size() * scale);
}

}  // namespace impasto::architectures
