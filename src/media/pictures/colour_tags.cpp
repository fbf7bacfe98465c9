#include "media/pictures/colour_tags.h"

#include <algorithm>
#include <cmath>

#include "media/pictures/bytes.h"

namespace impasto {
namespace {

// cICP uses the ColourPrimaries and TransferCharacteristics code points of ITU-T H.273.
std::optional<Chromaticities> h273_primaries(std::uint32_t code) {
  constexpr Chromaticity kIlluminantC{0.310, 0.316};
  switch (code) {
    case 1: return kSrgbGamut;
    case 4: return {{kIlluminantC, {0.67, 0.33}, {0.21, 0.71}, {0.14, 0.08}}};  // NTSC of 1953
    case 5: return {{kD65, {0.64, 0.33}, {0.29, 0.60}, {0.15, 0.06}}};          // PAL
    case 6:
    case 7: return {{kD65, {0.630, 0.340}, {0.310, 0.595}, {0.155, 0.070}}};             // SMPTE 170M
    case 8: return {{kIlluminantC, {0.681, 0.319}, {0.243, 0.692}, {0.145, 0.049}}};     // Film
    case 9: return {{kD65, {0.708, 0.292}, {0.170, 0.797}, {0.131, 0.046}}};             // BT.2020
    case 11: return {{{0.314, 0.351}, {0.680, 0.320}, {0.265, 0.690}, {0.150, 0.060}}};  // DCI-P3
    case 12: return {{kD65, {0.680, 0.320}, {0.265, 0.690}, {0.150, 0.060}}};            // Display P3
    case 22: return {{kD65, {0.630, 0.340}, {0.295, 0.605}, {0.155, 0.077}}};            // EBU 3213
    default: return std::nullopt;
  }
}

std::optional<TransferCurve> h273_transfer(std::uint32_t code) {
  switch (code) {
    case 1:
    case 6:
    case 14:
    case 15: return {{1 / 0.45, 0.099, 4.5, 0.081}};  // BT.709
    case 4: return {{2.2}};
    case 5: return {{2.8}};
    case 7: return {{1 / 0.45, 0.1115, 4, 0.0913}};  // SMPTE 240M
    case 8: return {{1}};
    case 13: return kSrgbCurve;
    case 17: return {{2.6}};  // SMPTE ST 428
    default: return std::nullopt;
  }
}

std::optional<ColourTags> parse_cicp(ByteCursor chunk) {
  using enum ColourTags::Hdr;
  const std::optional<Chromaticities> gamut = h273_primaries(chunk.take_big_endian(1));
  const std::uint32_t transfer = chunk.take_big_endian(1);
  const std::optional<TransferCurve> curve = h273_transfer(transfer);
  const ColourTags::Hdr hdr = transfer == 16 ? Pq : transfer == 18 ? Hlg : None;
  chunk.take(1);  // This skips the matrix coefficients, which in PNG are always RGB.
  if (!gamut || (!curve && hdr == None)) return std::nullopt;
  return ColourTags{*gamut, curve.value_or(kSrgbCurve), hdr, chunk.take_big_endian(1) == 0};
}

/// Applies the PQ or HLG EOTF of BT.2100 and returns cd/m². HLG assumes a display with a peak of 1000 cd/m².
double hdr_eotf(ColourTags::Hdr hdr, double code) {
  if (hdr == ColourTags::Hdr::Pq) {
    const double root = std::pow(code, 1 / 78.84375);
    return 10000 *
           std::pow(std::max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root), 1 / 0.1593017578125);
  }
  const double scene =
      code <= 0.5 ? code * code / 3 : (std::exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  return 1000 * std::pow(scene, 1.2);
}

}  // namespace

bool Chromaticity::operator==(const Chromaticity& other) const {
  return std::hypot(x - other.x, y - other.y) < 5e-4;
}

double TransferCurve::decode(double code) const {
  return code < toe_end ? code / toe_slope : std::pow((code + offset) / (1 + offset), exponent);
}

double TransferCurve::encode(double light) const {
  return light * toe_slope < toe_end ? light * toe_slope
                                     : (1 + offset) * std::pow(light, 1 / exponent) - offset;
}

double ColourTags::to_light(double code) const {
  constexpr double kReferenceWhiteNits = 203;  // The HDR reference white of ITU-R BT.2408.
  if (is_narrow_range) code = std::clamp((code * 255 - 16) / 219, 0.0, 1.0);
  return hdr == Hdr::None ? curve.decode(code) : hdr_eotf(hdr, code) / kReferenceWhiteNits;
}

double ColourTags::to_display_light(double code) const {
  constexpr double kKnee = 0.75;  // Highlights above this roll off towards white.
  const double light = to_light(code);
  if (hdr == Hdr::None) return light;
  return light < kKnee ? light : kKnee + (1 - kKnee) * std::tanh((light - kKnee) / (1 - kKnee));
}

std::optional<ColourTags> read_colour_tags(const std::map<std::string, std::vector<std::byte>>& chunks) {
  const auto chunk = [&](const char* type, std::size_t size) {
    const auto found = chunks.find(type);
    const bool is_valid = found != chunks.end() && found->second.size() == size;
    return is_valid ? std::optional(ByteCursor{view_of(found->second)}) : std::nullopt;
  };
  const auto take_number = [](ByteCursor& cursor) { return cursor.take_big_endian(4) / 1e5; };
  if (const std::optional<ByteCursor> code_points = chunk("cICP", 4)) return parse_cicp(*code_points);
  ColourTags tags;
  if (chunk("sRGB", 1)) return tags;
  if (std::optional<ByteCursor> points = chunk("cHRM", 32)) {
    for (Chromaticity* point : {&tags.gamut.white, &tags.gamut.red, &tags.gamut.green, &tags.gamut.blue})
      *point = {take_number(*points), take_number(*points)};
    if (tags.gamut.white.y == 0) return std::nullopt;
  }
  if (std::optional<ByteCursor> gamma = chunk("gAMA", 4)) {
    const double inverse = take_number(*gamma);
    if (inverse < 0.01 || inverse > 100) return std::nullopt;
    // Writers tag sRGB pictures with a gamma of 2.2, and viewers display those as sRGB.
    const bool stands_for_srgb = tags.gamut == kSrgbGamut && std::abs(inverse - 1 / 2.2) < 1e-3;
    if (!stands_for_srgb) tags.curve = {1 / inverse};
  }
  return tags;
}

std::optional<std::vector<std::byte>> chrm_chunk(const Chromaticities& gamut) {
  std::string chunk;
  for (const auto [x, y] : {gamut.white, gamut.red, gamut.green, gamut.blue}) {
    if (!(x >= 0 && y >= 0 && x + y < 2)) return std::nullopt;
    chunk += big_endian(std::llround(x * 1e5), 4) + big_endian(std::llround(y * 1e5), 4);
  }
  return bytes_of(chunk);
}

std::optional<std::vector<std::byte>> cicp_chunk(int primaries, int transfer) {
  constexpr int kUnspecified = 2;
  constexpr int kSrgbPrimaries = 1;
  constexpr int kSrgbTransfer = 13;
  if (primaries == kUnspecified) primaries = kSrgbPrimaries;
  if (transfer == kUnspecified) transfer = kSrgbTransfer;
  if (primaries == kSrgbPrimaries && transfer == kSrgbTransfer) return std::nullopt;
  // The last two bytes say that the samples are RGB in the full range.
  return bytes_of(big_endian(primaries, 1) + big_endian(transfer, 1) + big_endian(1, 2));
}

}  // namespace impasto
