// Real-CUGAN (bilibili, 2022): two U-Nets of unpadded convolutions. The first upsamples, and the second
// refines its result.
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

constexpr float kCuganSlope = 0.1F;

Value valid_conv(const Module& layer, const Value& x) { return layer.conv(x, {.padding = 0}); }

Value unet_block(const Module& block, const Value& input) {
  Value x = valid_conv(block["conv.2"], valid_conv(block["conv.0"], input).leaky_relu(kCuganSlope))
                .leaky_relu(kCuganSlope);
  const Module excite = block["seblock"];
  if (!excite.exists()) return x;
  return x * excite["conv2"].conv(excite["conv1"].conv(x.global_average()).relu()).sigmoid();
}

Value halved(const Module& layer, const Value& x) {
  return layer.conv(x, {.stride = 2, .padding = 0}).leaky_relu(kCuganSlope);
}

Value doubled(const Module& layer, const Value& x) {
  return layer.conv_transpose(x, 2).leaky_relu(kCuganSlope);
}

Value upsampling_unet(const Module& net, const Value& input, std::int64_t stride) {
  const Value fine = unet_block(net["conv1"], input);
  const Value coarse = unet_block(net["conv2"], halved(net["conv1_down"], fine));
  const Value x = valid_conv(net["conv3"], fine.trim(4) + doubled(net["conv2_up"], coarse));
  return net["conv_bottom"].conv_transpose(x.leaky_relu(kCuganSlope), stride, stride == 3 ? 2 : 3);
}

Value refining_unet(const Module& net, const Value& input) {
  const Value fine = unet_block(net["conv1"], input);
  const Value middle = unet_block(net["conv2"], halved(net["conv1_down"], fine));
  const Value coarse = unet_block(net["conv3"], halved(net["conv2_down"], middle));
  const Value merged = unet_block(net["conv4"], middle.trim(4) + doubled(net["conv3_up"], coarse));
  const Value x = valid_conv(net["conv5"], fine.trim(16) + doubled(net["conv4_up"], merged));
  return valid_conv(net["conv_bottom"], x.leaky_relu(kCuganSlope));
}

}  // namespace

Value real_cugan(const Module& net) {
  const Module first = net["unet1.conv1.conv.0"];
  const std::int64_t stride = net["unet1.conv_bottom.weight"].extent(2) == 5 ? 3 : 2;
  // The network for 4 ends in a pixel shuffle. The fast one for 2 is the same, after a pixel unshuffle.
  const bool shuffles = net.has("conv_final");
  const bool is_fast = shuffles && net["conv_final.weight"].extent(0) == first["weight"].extent(1);
  const std::int64_t scale = shuffles && !is_fast ? 4 : stride;
  const std::int64_t margin = is_fast ? 38 : shuffles ? 19 : stride == 3 ? 14 : 18;
  // The "pro" models see 0.15..0.85.
  constexpr double kProGain = 0.7;
  constexpr double kProBlack = 0.15;
  net.ignore("pro");

  const Value input = first.input(is_fast ? 4 : 1);
  const Value picture = net.has("pro") ? input * kProGain + kProBlack : input;
  const Value padded = picture.pad_to_multiple(is_fast ? 4 : 1, "reflect")
                           .pad_to_multiple(stride == 3 ? 4 : 2, "reflect", margin)
                           .pixel_unshuffle(is_fast ? 2 : 1);
  Value x = upsampling_unet(net["unet1"], padded, stride);
  x = refining_unet(net["unet2"], x) + x.trim(20);
  if (shuffles) x = valid_conv(net["conv_final"], x.trim(1)).pixel_shuffle(2);
  x = x.crop(input.size() * scale);
  if (shuffles) x = x + picture.upsample_nearest(scale);
  return net.has("pro") ? (x - kProBlack) / kProGain : x;
}

}  // namespace impasto::architectures
