// A video's colour metadata other than its matrix and range. It passes through the model unchanged.
#pragma once

#include <array>
#include <cstdint>

namespace impasto::video {

/// The mastering display colour volume (SMPTE ST 2086), in the units of H.265's SEI. Unknown values are 0.
struct MasteringDisplay {
  static constexpr int kChromaticityScale = 50000;
  static constexpr int kLuminanceScale = 10000;

  /// The x and y of green, blue, red and white, times `kChromaticityScale`.
  std::array<std::uint16_t, 8> chromaticities{};
  /// The peak luminance in cd/m², times `kLuminanceScale`. The minimum has the same unit.
  std::uint32_t max_luminance = 0;
  std::uint32_t min_luminance = 0;

  bool is_known() const { return max_luminance != 0 || chromaticities[0] != 0; }
};

/// The content light level (CTA-861.3) in cd/m²: the brightest pixel and the brightest frame average. Unknown
/// values are 0.
struct ContentLight {
  std::uint16_t max_cll = 0;
  std::uint16_t max_fall = 0;

  bool is_known() const { return max_cll != 0 || max_fall != 0; }
};

struct Colorimetry {
  // These are code points of ITU-T H.273, which FFmpeg's enums follow too.
  static constexpr std::uint8_t kUnspecified = 2;
  static constexpr std::uint8_t kBt2020Primaries = 9;
  static constexpr std::uint8_t kPq = 16;
  static constexpr std::uint8_t kHlg = 18;

  std::uint8_t primaries = kUnspecified;
  std::uint8_t transfer = kUnspecified;
  MasteringDisplay mastering_display;
  ContentLight content_light;

  bool is_hdr() const { return transfer == kPq || transfer == kHlg; }
  /// Returns whether the video is HDR or BT.2020, and so looks clearly wrong without these tags.
  bool is_beyond_sdr() const { return is_hdr() || primaries == kBt2020Primaries; }
};

}  // namespace impasto::video
