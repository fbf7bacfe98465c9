#include "frames/image/masks.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "frames/image/yuv.h"
#include "frames/signature/ranges.h"

namespace impasto {

MaskSource mask_source(const Tensor& picture) {
  const std::int64_t channels = picture.shape()[2];
  if (channels % 2 != 0) return MaskSource::Luma;
  const double white = Normalization::for_type(picture.type()).range.high;
  const auto at = [&](std::int64_t index) {
    return load_element<double>(picture.bytes().data(), picture.type(), index) / white;
  };
  // These three pixel counts are weighted by alpha.
  double visible = 0;
  double black = 0;
  double bright = 0;
  // `darkest` and `lightest` bound the sum of a pixel's min and max channel, which is twice its HSL
  // lightness.
  double darkest = 2;
  double lightest = 0;
  bool is_opaque = true;
  for (std::int64_t pixel = 0; pixel < picture.count(); pixel += channels) {
    const double alpha = at(pixel + channels - 1);
    const auto [low, high] = channels == 2 ? std::pair(at(pixel), at(pixel))
                                           : std::minmax({at(pixel), at(pixel + 1), at(pixel + 2)});
    is_opaque = is_opaque && alpha > 0.98;
    visible += alpha;
    black += high < 0.1 ? alpha : 0;
    bright += low > 0.9 ? alpha : 0;
    if (alpha < 0.5) continue;
    darkest = std::min(darkest, low + high);
    lightest = std::max(lightest, low + high);
  }
  if (is_opaque) return MaskSource::Luma;
  if (lightest - darkest < 0.2) return MaskSource::Alpha;
  if (black + bright > 0.8 * visible) return MaskSource::Luma;
  const std::int64_t pixels = picture.count() / channels;
  return 2 * visible > static_cast<double>(pixels) ? MaskSource::Erased : MaskSource::Alpha;
}

ImageValue mask_of(ImageBuilder& builder, const ColourAlpha& picture, MaskSource source) {
  if (source == MaskSource::Alpha) return *picture.alpha;
  if (source == MaskSource::Erased) return builder.affine(*picture.alpha, -1, kWhite);
  const ImageValue luma = builder.mix(picture.colour, luma_weights({}));
  return picture.alpha ? builder.apply("Mul", luma, {builder.affine(*picture.alpha, 1 / kWhite)}) : luma;
}

}  // namespace impasto
