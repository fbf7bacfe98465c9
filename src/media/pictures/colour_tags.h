// Parses the colour space that PNG's cICP, sRGB, cHRM and gAMA chunks describe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace impasto {

/// A point in the CIE 1931 xy chromaticity diagram.
struct Chromaticity {
  double x = 0;
  double y = 0;

  /// Compares with a tolerance, because writers round the coordinates differently.
  bool operator==(const Chromaticity& other) const;
};

struct Chromaticities {
  Chromaticity white, red, green, blue;

  bool operator==(const Chromaticities&) const = default;
};

/// A parametric transfer function with a linear toe: light = ((code + offset) / (1 + offset)) ^ exponent, or
/// code / toe_slope for codes below toe_end.
struct TransferCurve {
  double exponent = 1;
  double offset = 0;
  double toe_slope = 1;
  double toe_end = 0;

  double decode(double code) const;
  double encode(double light) const;
  bool operator==(const TransferCurve&) const = default;
};

constexpr Chromaticity kD65{0.3127, 0.3290};
constexpr Chromaticities kSrgbGamut{kD65, {0.64, 0.33}, {0.30, 0.60}, {0.15, 0.06}};
constexpr TransferCurve kSrgbCurve{2.4, 0.055, 12.92, 0.04045};

struct ColourTags {
  enum class Hdr : std::uint8_t { None, Pq, Hlg };

  Chromaticities gamut = kSrgbGamut;
  TransferCurve curve = kSrgbCurve;  ///< The transfer function. It is unused for HDR.
  Hdr hdr = Hdr::None;
  bool is_narrow_range = false;

  /// Maps a code value in [0, 1] to linear light, in which diffuse white is 1.
  double to_light(double code) const;
  /// Maps a code value in [0, 1] to the linear light of an SDR display in [0, 1]. HDR is tone mapped.
  double to_display_light(double code) const;
};

/// Reads the colour chunks with the precedence that the PNG specification gives them. Without any, the result
/// is sRGB. Returns nullopt for unknown or invalid values.
std::optional<ColourTags> read_colour_tags(const std::map<std::string, std::vector<std::byte>>& chunks);

/// Returns the content of a cHRM chunk, or nothing for a gamut with a negative coordinate, which it cannot
/// hold.
std::optional<std::vector<std::byte>> chrm_chunk(const Chromaticities& gamut);

/// Returns the content of a cICP chunk for these code points of ITU-T H.273, or nothing if they mean sRGB.
std::optional<std::vector<std::byte>> cicp_chunk(int primaries, int transfer);

}  // namespace impasto
