// SwinIR (Liang et al., 2021): residual groups of Swin transformer blocks.
#include "formats/architectures/architectures.h"
#include "formats/architectures/swin_layers.h"

namespace impasto::architectures {

Value swinir(const Module& net) {
  constexpr std::string_view kIndex = "attn.relative_position_index";
  const Module index = net["layers.0.residual_group.blocks.0"][kIndex];
  const std::int64_t window = square_side(index.extent(0));
  // The weights do not record the range. Only the models against JPEG artefacts have 255, and windows of 7.
  const double range = window == 7 ? 255 : 1;
  const bool unshuffles = net.has("conv_first.1");
  const Module first = net[unshuffles ? "conv_first.1" : "conv_first"];
  const std::int64_t unshuffle = unshuffles ? shuffle_factor(first["weight"].extent(1), 3) : 1;

  const Value input = first.input(unshuffle * unshuffle);
  const Value mean = div2k_mean(input);
  const Value x =
      ((input.pad_to_multiple(window * unshuffle, "reflect") - mean) * range).pixel_unshuffle(unshuffle);
  const Windows windows[] = {{x.size(), {window, window}}, {x.size(), {window, window}, /*is_shifted=*/true}};
  const auto blocks = [&](const Module& group, int /*position*/, Value map) {
    for (int i = 0; group["residual_group.blocks"][i].exists(); ++i) {
      const Module block = group["residual_group.blocks"][i];
      block.ignore("attn_mask");
      block.ignore(kIndex);
      map = map +
            window_attention(block["attn"], block["norm1"].layer_norm(map), windows[i % 2], index.value());
      map = with_mlp(block, map);
    }
    return map;
  };
  const auto [picture, scale] = reconstruct(
      net, deep_features(net, net["patch_embed.norm"], first.conv(x), blocks), x, input.channels());
  return (picture / range + mean).crop(input.size() * (scale / unshuffle));
}

}  // namespace impasto::architectures
