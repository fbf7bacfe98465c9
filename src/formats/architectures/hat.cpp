// HAT, the Hybrid Attention Transformer (Chen et al., 2023): SwinIR with a convolution branch in each block,
// and with overlapping cross-attention at the end of each group.
#include "formats/architectures/architectures.h"
#include "formats/architectures/swin_layers.h"

namespace impasto::architectures {
namespace {

Value channel_attention_block(const Module& layers, const Value& map) {
  const Value x = layers[2].conv(layers[0].conv(map.channels_first()).gelu());
  const Module excite = layers["3.attention"];
  return (x * excite[3].conv(excite[1].conv(x.global_average()).relu()).sigmoid()).channels_last();
}

/// Returns the tokens of windows of the side `wide`, which are centred on the plain ones.
Value overlapping_windows(const Value& map, const Extents& size, std::int64_t window, std::int64_t wide) {
  const std::int64_t margin = (wide - window) / 2;
  const auto positions = [&](const Value& extent) {
    return extent.arange(window).unsqueeze({1}) + map.integers({wide}).arange();
  };
  return map.apply("Pad", {map.integers({0, margin, margin, 0, 0, margin, margin, 0})})
      .apply("Gather", {positions(size.height)}, {{"axis", std::int64_t{1}}})
      .apply("Gather", {positions(size.width)}, {{"axis", std::int64_t{3}}})
      .permute({0, 1, 3, 2, 4, 5})
      .reshape({0, -1, wide * wide, map.channels()});
}

}  // namespace

Value hat(const Module& net) {
  constexpr double kConvScale = 0.01;
  const Module index = net["relative_position_index_SA"];
  const Module wide_index = net["relative_position_index_OCA"];
  const std::int64_t window = square_side(index.extent(0));
  const std::int64_t wide = square_side(wide_index.extent(1));

  const Value input = net["conv_first"].input();
  const Value mean = div2k_mean(input);
  const Value x = input.pad_to_multiple(window, "reflect") - mean;
  const Extents size = x.size();
  const Windows windows[] = {{size, {window, window}}, {size, {window, window}, /*is_shifted=*/true}};

  const auto cross_attention = [&](const Module& block, const Value& map) {
    const Module table = block["relative_position_bias_table"];
    const Value qkv = block["qkv"].linear(block["norm1"].layer_norm(map));
    const std::int64_t width = map.channels();
    const std::vector<Value> kv =
        overlapping_windows(qkv.narrow(-1, width, 2 * width), size, window, wide).chunk(2, -1);
    const Value attended = attention(windows[0].split(qkv.narrow(-1, 0, width)), kv[0], kv[1],
                                     table.extent(1), {position_bias(table.value(), wide_index.value())});
    return with_mlp(block, block["proj"].linear(windows[0].merge(attended)) + map);
  };
  const auto blocks = [&](const Module& group, int /*position*/, Value map) {
    for (int i = 0; group["residual_group.blocks"][i].exists(); ++i) {
      const Module block = group["residual_group.blocks"][i];
      const Value normalized = block["norm1"].layer_norm(map);
      const Value local = channel_attention_block(block["conv_block.cab"], normalized);
      map = map + window_attention(block["attn"], normalized, windows[i % 2], index.value());
      map = with_mlp(block, map + local * kConvScale);
    }
    return cross_attention(group["residual_group.overlap_attn"], map);
  };
  const Value features = deep_features(net, net["patch_embed.norm"], net["conv_first"].conv(x), blocks);
  const auto [picture, scale] = reconstruct(net, features, x, input.channels());
  return (picture + mean).crop(input.size() * scale);
}

}  // namespace impasto::architectures
