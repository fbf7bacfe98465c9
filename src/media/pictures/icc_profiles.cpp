#include "media/pictures/icc_profiles.h"

#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"
#include "media/pictures/colour_tags.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace {

template <auto Free>
struct CmsDeleter {
  void operator()(auto* handle) const { Free(handle); }
};
using CmsProfile = std::unique_ptr<void, CmsDeleter<cmsCloseProfile>>;
using CmsTransform = std::unique_ptr<void, CmsDeleter<cmsDeleteTransform>>;
using CmsCurve = std::unique_ptr<cmsToneCurve, CmsDeleter<cmsFreeToneCurve>>;

constexpr const char* kUnusableProfile = "the ICC profile, which is damaged or not for such pixels";

CmsProfile open_profile(std::span<const std::byte> bytes) {
  return CmsProfile(bytes.empty() ? nullptr : cmsOpenProfileFromMem(bytes.data(), bytes.size()));
}

std::string_view colour_space_of(std::span<const std::byte> profile) {
  return profile.size() >= sizeof(cmsICCHeader)
             ? view_of(profile).substr(offsetof(cmsICCHeader, colorSpace), 4)
             : "";
}

/// Serialises an ICC profile. The result is empty if `profile` is null or cannot be saved.
std::vector<std::byte> serialize_profile(const CmsProfile& profile) {
  cmsUInt32Number size = 0;
  if (!profile || cmsSaveProfileToMem(profile.get(), nullptr, &size) == 0) return {};
  std::vector<std::byte> bytes(size);
  if (cmsSaveProfileToMem(profile.get(), bytes.data(), &size) == 0) return {};
  // The creation date is fixed at 1 January 2000 to make the output reproducible.
  const std::string date = big_endian(2000, 2) + big_endian(1, 2) + big_endian(1, 2) + big_endian(0, 6);
  std::ranges::copy(bytes_of(date), &bytes[offsetof(cmsICCHeader, date)]);
  return bytes;
}

std::vector<std::byte> rgb_profile(const Chromaticities& gamut, cmsToneCurve* curve) {
  const auto at = [](const Chromaticity& point) { return cmsCIExyY{point.x, point.y, 1}; };
  const cmsCIExyY white = at(gamut.white);
  const cmsCIExyYTRIPLE primaries{at(gamut.red), at(gamut.green), at(gamut.blue)};
  const std::array curves{curve, curve, curve};
  return serialize_profile(CmsProfile(cmsCreateRGBProfile(&white, &primaries, curves.data())));
}

CmsCurve parametric_curve(const TransferCurve& curve) {
  constexpr int kPowerWithToe = 4;  // This is Little CMS's curve type for IEC 61966-2-1.
  const std::array parameters{curve.exponent, 1 / (1 + curve.offset), curve.offset / (1 + curve.offset),
                              1 / curve.toe_slope, curve.toe_end};
  CmsCurve built(
      cmsBuildParametricToneCurve(nullptr, curve.offset == 0 ? 1 : kPowerWithToe, parameters.data()));
  if (!built) throw std::bad_alloc();
  return built;
}

/// Returns the tone curve from grey level to luminance of a grey or RGB profile, or null if it is unusable.
CmsCurve grey_response(const CmsProfile& profile, bool is_rgb) {
  if (!profile) return nullptr;
  if (cmsGetPCS(profile.get()) == cmsSigXYZData && cmsIsTag(profile.get(), cmsSigAToB0Tag) == 0) {
    const void* curve = cmsReadTag(profile.get(), is_rgb ? cmsSigGreenTRCTag : cmsSigGrayTRCTag);
    return CmsCurve(cmsDupToneCurve(static_cast<const cmsToneCurve*>(curve)));
  }
  const CmsProfile xyz(cmsCreateXYZProfile());
  const CmsTransform transform(cmsCreateTransform(profile.get(), is_rgb ? TYPE_RGB_8 : TYPE_GRAY_8, xyz.get(),
                                                  TYPE_XYZ_DBL, INTENT_PERCEPTUAL, cmsFLAGS_NOOPTIMIZE));
  if (!transform) return nullptr;
  std::array<cmsUInt16Number, 256> table{};
  for (int level = 0; level < std::ssize(table); ++level) {
    std::array<std::uint8_t, 3> grey{};
    grey.fill(level);
    cmsCIEXYZ measured{};
    cmsDoTransform(transform.get(), grey.data(), &measured, 1);
    table[level] = std::lround(std::clamp(measured.Y, 0.0, 1.0) * 0xFFFF);
  }
  return CmsCurve(cmsBuildTabulatedToneCurve16(nullptr, table.size(), table.data()));
}

/// Converts `pixels` to 8-bit sRGB. Returns nullopt if `profile` is unusable or does not match `format`.
std::optional<Tensor> transformed_to_srgb(const Tensor& pixels, cmsUInt32Number format,
                                          std::span<const std::byte> profile) {
  const CmsProfile source = open_profile(profile);
  const CmsProfile srgb(cmsCreate_sRGBProfile());
  if (!source || !srgb) return std::nullopt;
  const CmsTransform transform(
      cmsCreateTransform(source.get(), format, srgb.get(), TYPE_RGB_8, INTENT_PERCEPTUAL, 0));
  if (!transform) return std::nullopt;
  const Shape& shape = pixels.shape();
  Tensor rgb(DataType::UInt8, {shape[0], shape[1], 3});
  const std::size_t row_bytes = pixels.bytes().size() / shape[0];
  for (std::int64_t y = 0; y < shape[0]; ++y)
    cmsDoTransform(transform.get(), &pixels.bytes()[y * row_bytes], &rgb.bytes()[y * shape[1] * 3], shape[1]);
  return rgb;
}

/// Re-encodes the colour channels of all frames with the sRGB transfer function in place of their own.
void recode_with_srgb_curve(Picture& picture, const ColourTags& tags) {
  with_sample_type(picture.pixels, [&]<class Sample>(Sample) {
    constexpr int kMaxSample = std::numeric_limits<Sample>::max();
    std::vector<Sample> table(kMaxSample + 1);
    for (int code = 0; code <= kMaxSample; ++code)
      table[code] = std::lround(
          kMaxSample * kSrgbCurve.encode(tags.to_display_light(static_cast<double>(code) / kMaxSample)));
    const auto recode = [&](Tensor& frame) {
      const Tensor source = std::exchange(frame, Tensor(frame.type(), frame.shape()));
      const std::int64_t channels = source.shape()[2];
      const std::int64_t colours = colour_channels(source);
      const std::span<const Sample> from = source.values<Sample>();
      const std::span<Sample> to = frame.values<Sample>();
      for (std::int64_t i = 0; i < source.count(); ++i)
        to[i] = i % channels < colours ? table[from[i]] : from[i];
    };
    recode(picture.pixels);
    std::ranges::for_each(picture.animation.later_frames, recode);
  });
}

/// Converts inverted CMYK that has no ICC profile to RGB.
Tensor unmanaged_cmyk_to_rgb(const Tensor& cmyk) {
  Tensor rgb(DataType::UInt8, {cmyk.shape()[0], cmyk.shape()[1], 3});
  const std::span<const std::uint8_t> from = cmyk.values<std::uint8_t>();
  const std::span<std::uint8_t> to = rgb.values<std::uint8_t>();
  for (std::size_t pixel = 0; pixel < to.size() / 3; ++pixel) {
    for (int c = 0; c < 3; ++c) to[3 * pixel + c] = (from[4 * pixel + c] * from[4 * pixel + 3] + 127) / 255;
  }
  return rgb;
}

}  // namespace

void replace_png_colour_chunks(Picture& picture, std::vector<std::string>& notes) {
  const auto chunks = std::exchange(picture.png_chunks, {});
  // cICP takes precedence over an ICC profile, but a profile beside it is the fallback for readers without
  // cICP support, and so is right here.
  if (!picture.icc_profile.empty()) return;
  std::optional<ColourTags> tags = read_colour_tags(chunks);
  if (!tags) return leave_out(picture, "the PNG colour tag, whose values are unknown");
  if (tags->hdr != ColourTags::Hdr::None)
    notes.emplace_back("tone mapped HDR to the standard range; PNG keeps HDR");

  // 16-bit samples are about to be quantised to 8 bits, which the sRGB curve uses best.
  if (tags->hdr != ColourTags::Hdr::None || tags->is_narrow_range ||
      (picture.pixels.type() == DataType::UInt16 && tags->curve != kSrgbCurve)) {
    recode_with_srgb_curve(picture, *tags);
    tags->curve = kSrgbCurve;
  }
  if (tags->gamut == kSrgbGamut && tags->curve == kSrgbCurve) return;
  picture.icc_profile = rgb_profile(tags->gamut, parametric_curve(tags->curve).get());
  if (picture.icc_profile.empty()) leave_out(picture, "the PNG colour tag, whose primaries are impossible");
}

void match_profile(Picture& picture, bool is_stored_as_rgb) {
  const std::string_view space = colour_space_of(picture.icc_profile);
  if (picture.icc_profile.empty() || space == (is_stored_as_rgb ? "RGB " : "GRAY")) return;
  const bool is_convertible = space == "RGB " || space == "GRAY";
  const CmsCurve curve =
      is_convertible ? grey_response(open_profile(picture.icc_profile), !is_stored_as_rgb) : nullptr;
  picture.icc_profile.clear();
  if (curve) {
    picture.icc_profile =
        is_stored_as_rgb ? rgb_profile(kSrgbGamut, curve.get())
                         : serialize_profile(CmsProfile(cmsCreateGrayProfile(cmsD50_xyY(), curve.get())));
  }
  if (picture.icc_profile.empty()) leave_out(picture, kUnusableProfile);
}

void convert_cmyk(Picture& picture) {
  const std::optional<Tensor> managed =
      transformed_to_srgb(picture.pixels, TYPE_CMYK_8_REV, picture.icc_profile);
  if (!managed && !picture.icc_profile.empty())
    leave_out(picture, "the ICC profile, which is not one for CMYK");
  picture.pixels = managed ? *managed : unmanaged_cmyk_to_rgb(picture.pixels);
  picture.icc_profile.clear();
}

void convert_to_srgb(Picture& picture) {
  const Tensor& pixels = picture.pixels;
  const auto colours = static_cast<cmsUInt32Number>(colour_channels(pixels));
  const cmsUInt32Number format = COLORSPACE_SH(colours == 3 ? PT_RGB : PT_GRAY) | CHANNELS_SH(colours) |
                                 EXTRA_SH(has_alpha_channel(pixels) ? 1 : 0) |
                                 BYTES_SH(size_of(pixels.type()));
  const std::optional<Tensor> rgb =
      transformed_to_srgb(pixels, format, std::exchange(picture.icc_profile, {}));
  if (!rgb) return leave_out(picture, kUnusableProfile);
  picture.pixels = *rgb;
}

}  // namespace impasto
