#include "media/pictures/linear_light.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/elements.h"
#include "media/pictures/codec.h"
#include "media/pictures/colour_tags.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/samples.h"

namespace impasto {

void encode_as_srgb(Picture& picture, std::vector<std::string>& notes) {
  if (!is_float(picture.pixels.type())) return;
  constexpr double kVisibleExcess = 1.01;
  Tensor light = picture.pixels.converted(DataType::Float32);
  unpremultiply(light);
  const std::int64_t channels = light.shape()[2];
  const std::int64_t colours = colour_channels(light);
  picture.pixels = Tensor(DataType::UInt16, light.shape());
  bool is_clipped = false;
  for (std::int64_t i = 0; i < light.count(); ++i) {
    const double value = light.values<float>()[i];
    is_clipped |= value > kVisibleExcess;
    picture.pixels.values<std::uint16_t>()[i] =
        convert<std::uint16_t>((i % channels < colours ? kSrgbCurve.encode(value) : value) * 65535 + 0.5);
  }
  if (is_clipped) notes.emplace_back("clipped the light above white; OpenEXR keeps it");
  if (!std::exchange(picture.icc_profile, {}).empty())
    leave_out(picture, "the ICC profile, which is for linear light");
}

void decode_to_linear(Picture& picture, std::vector<std::string>& notes) {
  if (is_float(picture.pixels.type())) return;
  const bool is_deep = picture.pixels.type() == DataType::UInt16;
  if (!picture.icc_profile.empty()) {
    convert_to_srgb(picture);
    picture.png_chunks.clear();
    notes.emplace_back("converted the colours of the ICC profile to the gamut of sRGB");
  }
  const ColourTags tags = read_colour_tags(std::exchange(picture.png_chunks, {})).value_or(ColourTags());
  if (const auto gamut = chrm_chunk(tags.gamut); gamut && tags.gamut != kSrgbGamut)
    picture.png_chunks["cHRM"] = *gamut;

  const std::int64_t channels = picture.pixels.shape()[2];
  const std::int64_t colours = colour_channels(picture.pixels);
  Tensor light(DataType::Float32, picture.pixels.shape());
  with_sample_type(picture.pixels, [&]<class Sample>(Sample) {
    constexpr int kMaxSample = std::numeric_limits<Sample>::max();
    std::vector<float> table(kMaxSample + 1);
    for (int code = 0; code <= kMaxSample; ++code)
      table[code] = static_cast<float>(tags.to_light(1.0 * code / kMaxSample));
    for (std::int64_t i = 0; i < light.count(); ++i) {
      const Sample code = picture.pixels.values<Sample>()[i];
      light.values<float>()[i] = i % channels < colours ? table[code] : static_cast<float>(code) / kMaxSample;
    }
  });
  premultiply(light);
  picture.pixels = is_deep ? light : light.converted(DataType::Float16);
}

}  // namespace impasto
