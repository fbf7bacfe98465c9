#include "backends/typical_layers.h"

namespace impasto {

std::vector<Layer> typical_layers() {
  using enum Activation;
  using enum Arrangement;
  const auto layer = [](const char* name, ConvolutionRecipe recipe, auto... changes) {
    (changes(recipe), ...);
    return Layer{name, std::move(recipe)};
  };
  const auto then = [](Activation activation) {
    return [=](ConvolutionRecipe& r) { r.activation = activation; };
  };
  const auto plus = [](Addend addend) { return [=](ConvolutionRecipe& r) { r.addend = addend; }; };
  const auto groups = [](int count) { return [=](ConvolutionRecipe& r) { r.groups = count; }; };
  const auto into = [](Arrangement arrangement) {
    return [=](ConvolutionRecipe& r) { r.arrangement = arrangement; };
  };
  const auto reflect = [](ConvolutionRecipe& r) { r.border = Border::Reflect; };
  const auto wrap = [](ConvolutionRecipe& r) { r.border = Border::Wrap; };
  const auto norm = [](ConvolutionRecipe& r) { r.norm = true; };
  const auto pool = [](ConvolutionRecipe& r) { r.pool = true; };
  const auto bytes = [](ConvolutionRecipe& r) { r.bytes = true; };
  const auto cropped = [](ConvolutionRecipe& r) { r.crop = 1; };
  const auto two_images = [](ConvolutionRecipe& r) { r.batch = 2; };
  const auto large_mean = [](ConvolutionRecipe& r) { r.mean = 100; };
  const auto layer_norm = [](ConvolutionRecipe& r) { r.layer_norm = true; };
  const auto gated = [](Op activation, int half) {
    return [=](ConvolutionRecipe& r) { r.gate = {activation, half}; };
  };
  const auto through = [](int channels) { return [=](ConvolutionRecipe& r) { r.hidden = channels; }; };
  const auto aligned = [](int channels) {
    return SourceRecipe{.channels = channels, .arrangement = Aligned};
  };
  const auto excited = [](int channels) { return SourceRecipe{.channels = channels, .scaled = true}; };
  const SourceRecipe picture{.channels = 3, .arrangement = Planar};
  const auto normalised = [](int channels, int upsample = 1) {
    return SourceRecipe{channels, upsample, true};
  };

  return {
      layer("first layer", {45, 150, {picture}, 64, padded(3)}, then(PRelu)),
      layer("first layer of bytes", {33, 70, {{.channels = 3, .bytes = true}}, 32, padded(3)}, then(Relu)),
      layer("wide first layer", {30, 70, {picture}, 32, padded(9)}, reflect, norm),
      layer("thin first layer", {40, 140, {picture}, 8, padded(9)}, reflect, norm),
      layer("strided first layer", {64, 96, {picture}, 64, padded(4, 2)}),
      layer("body", {37, 75, {{64}}, 64, padded(3)}, then(PRelu)),
      layer("plain body", {50, 101, {{32}}, 32, padded(3)}),
      layer("body of 48", {26, 54, {{48}}, 48, padded(3)}, then(Silu), plus(Addend::Full), two_images),
      layer("gated body", {45, 70, {{48}}, 48, padded(3)}, then(Gate)),
      layer("perceptron", {40, 64, {{96}}, 192, padded(1)}, then(Gelu), plus(Addend::PerChannel)),
      layer("body with Mish", {70, 43, {{64}}, 128, padded(3)}, then(Mish), two_images),
      layer("projection of 180", {48, 64, {{180}}, 180, padded(1)}, plus(Addend::Full)),
      layer("perceptron of 60", {33, 50, {{60}}, 180, padded(3)}, then(Gelu), plus(Addend::Full)),
      layer("body of 16", {70, 131, {{16}}, 16, padded(3)}, then(Leaky), wrap, into(Sliced)),
      layer("body of odd channels", {41, 39, {{37}}, 53, padded(3)}, then(Clamp)),
      layer("residual block", {19, 30, {normalised(128)}, 128, padded(3)}, reflect, norm),
      layer("large mean", {60, 90, {{16}}, 32, padded(3)}, large_mean, norm, two_images),
      layer("pooled", {36, 68, {{32}}, 48, padded(3)}, then(Relu), pool),
      layer("downsampling", {61, 83, {normalised(32)}, 64, padded(3, 2)}, reflect, norm),
      layer("encoder", {48, 48, {normalised(64)}, 128, padded(4, 2)}, norm),
      layer("deep encoder", {8, 8, {normalised(512)}, 256, padded(4, 2)}, norm),
      layer("deeper encoder", {4, 6, {normalised(200)}, 100, padded(4, 2)}, norm, two_images),
      layer("bottom of a U-Net", {4, 4, {{48, 2}, normalised(24), {8}}, 40, padded(3)}, reflect, then(Silu),
            plus(Addend::Full)),
      layer("tiny pixel shuffle", {3, 5, {{72}}, 12, shuffled(1, 2)}, then(PRelu), cropped),
      layer("innermost encoder", {2, 2, {{512}}, 512, padded(4, 2)}, then(Relu)),
      layer("innermost decoder", {1, 1, {{512}}, 256, transposed()}),
      layer("deep decoder", {4, 4, {normalised(256), normalised(256)}, 128, transposed()}, norm),
      layer("wide deep decoder", {4, 3, {normalised(576), {512}}, 16, transposed()}, norm),
      layer("widest deep decoder", {2, 2, {{2048}}, 16, transposed()}, then(Relu)),
      layer("narrow result", {70, 72, {{512}}, 8, padded(3)}, norm),
      layer("decoder", {23, 24, {normalised(64), normalised(64)}, 64, transposed()}, norm, cropped),
      layer("last decoder", {24, 40, {normalised(64), {64}}, 3, transposed()}, then(Tanh), into(Planar)),
      layer("plain transposed", {13, 21, {{64}}, 32, shuffled(1, 2)}),
      layer("upsampling", {38, 66, {normalised(64, 2)}, 32, padded(3)}, reflect, norm),
      layer("upsampling with a skip", {28, 44, {{96, 2}, {32}}, 64, padded(3)}, then(Relu)),
      layer("upsampling with the picture", {32, 62, {{64, 2}, picture}, 64, padded(3)}, then(Relu)),
      layer("pixel shuffle", {30, 70, {{64}}, 3, shuffled(3, 2)}, plus(Addend::Upsampled), into(Planar)),
      layer("pixel shuffle to bytes", {21, 40, {{32}}, 3, shuffled(3, 4)}, bytes),
      layer("pixel shuffle of luma", {31, 50, {{32}}, 1, shuffled(3, 3)}),
      layer("last layer", {30, 140, {{32}}, 3, padded(3)}, into(Planar)),
      layer("wide last layer", {24, 90, {normalised(32)}, 3, padded(9)}, reflect, into(Planar)),
      layer("last layer of odd channels", {19, 45, {{.channels = 21, .arrangement = Sliced}}, 2, padded(3)},
            then(PRelu)),
      layer("mask", {37, 53, {{24}}, 1, padded(3, 1, 2)}, then(Tanh)),
      layer("picture to picture", {70, 300, {picture}, 3, padded(3)}, plus(Addend::Full), into(Planar)),
      layer("five taps", {38, 61, {{32}}, 32, padded(5)}, then(Leaky)),
      layer("dilated", {58, 60, {{32}}, 64, padded(3, 1, 5)}, then(Relu), plus(Addend::Upsampled)),
      layer("expansion", {33, 33, {{24}}, 144, padded(1)}, then(HardSwish)),
      layer("projection", {33, 33, {normalised(144)}, 24, padded(1)}, plus(Addend::Full)),
      layer("matrix product", {1, 197, {{384}}, 200, padded(1)}),
      layer("vector product", {1, 1, {{1000}}, 300, padded(1)}),
      layer("grouped", {20, 20, {{96}}, 48, padded(1)}, groups(2), then(PRelu)),
      layer("grouped body", {30, 30, {{64}}, 64, padded(3)}, groups(2)),
      layer("depthwise", {40, 67, {{72}}, 72, padded(3)}, groups(72), then(Clamp)),
      layer("strided depthwise", {65, 65, {{48}}, 48, padded(3, 2)}, groups(48), then(HardSwish)),
      layer("wide depthwise", {18, 32, {{128}}, 128, padded(5)}, groups(128), norm),
      layer("wide strided depthwise", {37, 40, {{40}}, 40, padded(5, 2)}, groups(40)),
      layer("dilated depthwise", {33, 33, {{96}}, 96, padded(3, 1, 4)}, groups(96), then(Relu)),
      layer("blur", {50, 90, {picture}, 3, padded(7)}, groups(3), reflect, into(Planar)),
      layer("dense block", {50, 43, {{64}, {32}, {32}}, 32, padded(3)}, then(Leaky), two_images),
      layer("wide body", {35, 20, {{256}}, 192, padded(3)}, then(Relu), plus(Addend::Full)),
      layer("large kernel", {70, 30, {{16}}, 16, padded(17)}),
      layer("strided body", {41, 50, {{48}}, 96, padded(3, 2)}, then(NamedMish)),
      layer("patches", {40, 36, {{64}}, 128, padded(2, 2)}),
      layer("wide transposed", {21, 18, {{80}}, 128, transposed()}, then(Relu), cropped),
      layer("frames and flows", {40, 66, {picture, picture, {1}, {4}}, 32, padded(3, 2)}, then(Leaky)),
      layer("excited", {30, 41, {excited(72), {24}}, 64, padded(3)}, plus(Addend::PerPixel), two_images),
      layer("excited pixel shuffle", {19, 30, {excited(64)}, 40, shuffled(1, 2)}, plus(Addend::Full)),
      layer("aligned projection", {1, 1370, {aligned(180)}, 180, padded(1)}, plus(Addend::Full),
            into(Aligned)),
      layer("aligned body", {33, 30, {aligned(60)}, 11, padded(3)}, then(NamedGelu), plus(Addend::PerChannel),
            into(Aligned)),
      layer("normed perceptron", {30, 37, {aligned(180)}, 360, padded(1)}, layer_norm, then(NamedGelu),
            two_images),
      layer("normed gate", {45, 64, {{32}}, 32, padded(1)}, layer_norm, gated(Op::Identity, 0)),
      layer("gated perceptron", {20, 31, {{96}}, 104, padded(1)}, gated(Op::Silu, 1), plus(Addend::Full)),
      layer("depthwise gated by its second half", {14, 21, {{40}}, 20, padded(3)}, groups(40),
            gated(Op::Silu, 1)),
      layer("gated depthwise", {37, 45, {{128}}, 64, padded(3)}, groups(128), gated(Op::Gelu, 0), two_images),
      layer("aligned depthwise", {27, 30, {aligned(180)}, 180, padded(7)}, groups(180), plus(Addend::Full),
            into(Aligned)),
      layer("thin MLP", {41, 53, {{32}}, 32, padded(1)}, layer_norm, through(128), then(NamedGelu),
            plus(Addend::Full)),
      layer("gated MLP", {37, 45, {{64}}, 64, padded(1)}, layer_norm, through(64), gated(Op::Identity, 0),
            plus(Addend::Full), two_images),
      layer("uneven MLP", {19, 23, {{24}}, 44, padded(1)}, through(90), gated(Op::Silu, 1), then(Leaky),
            into(Aligned)),
      layer("bottleneck MLP", {19, 23, {aligned(180)}, 180, padded(1)}, through(11), then(NamedGelu),
            plus(Addend::Full), into(Aligned), two_images),
      layer("narrowing MLP", {9, 40, {{256}}, 24, padded(1)}, through(32), then(Relu)),
      layer("normed depthwise", {27, 30, {aligned(180)}, 180, padded(3)}, groups(180), layer_norm,
            plus(Addend::Full), into(Aligned), two_images),
      layer("tall depthwise", {300, 61, {{24}}, 24, padded(3)}, groups(24), then(NamedGelu), cropped),
      layer("large kernel on a small map", {40, 45, {{16}}, 16, padded(17)}),
      layer("large kernel of stride 2", {47, 52, {{24}}, 16, padded(13, 2)}, then(Relu)),
      layer("squeeze", {1, 1, {{180}}, 22, padded(1)}, then(NamedGelu), two_images),
      layer("side mask", {20, 20, {normalised(256)}, 1, padded(3)}, into(Planar)),
  };
}

}  // namespace impasto
