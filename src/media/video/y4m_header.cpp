#include "media/video/y4m_header.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"

namespace impasto::video {
namespace {

struct ColourSpace {
  std::string_view name;
  Layout layout;
  Size chroma;
  Siting siting;
  bool has_bit_depth;  ///< Whether a bit depth follows the name, as in "420p10" and "mono16".
};

constexpr auto kColourSpaces = std::to_array<ColourSpace>({
    {"420jpeg", Layout::Yuv, {2, 2}, Siting::Centre, false},
    {"420mpeg2", Layout::Yuv, {2, 2}, Siting::Left, false},
    {"420paldv", Layout::Yuv, {2, 2}, Siting::TopLeft, false},
    {"420", Layout::Yuv, {2, 2}, Siting::Centre, false},
    {"420p", Layout::Yuv, {2, 2}, Siting::Left, true},
    {"411", Layout::Yuv, {4, 1}, Siting::Left, false},
    {"422", Layout::Yuv, {2, 1}, Siting::Left, false},
    {"422p", Layout::Yuv, {2, 1}, Siting::Left, true},
    {"444", Layout::Yuv, {1, 1}, Siting::Left, false},
    {"444p", Layout::Yuv, {1, 1}, Siting::Left, true},
    {"444alpha", Layout::Yuva, {1, 1}, Siting::Left, false},
    {"mono", Layout::Grey, {1, 1}, Siting::Left, false},
    {"mono", Layout::Grey, {1, 1}, Siting::Left, true},
});

constexpr std::array<std::string_view, 3> kMatrices{"BT601", "BT709", "BT2020"};
constexpr std::string_view kFieldOrderCodes = "ptb";

std::optional<std::int64_t> parse_non_negative(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

[[noreturn]] void fail_on_token(std::string_view token) {
  fail("its header has {:?}, which makes no sense", token.substr(0, 40));
}

std::int64_t parse_dimension(std::string_view token) {
  const std::optional<std::int64_t> side = parse_non_negative(token.substr(1));
  if (!side) fail_on_token(token);
  return *side;
}

Rational parse_rational(std::string_view token) {
  const std::size_t colon = token.find(':');
  if (colon == std::string_view::npos) fail_on_token(token);
  const auto numerator = parse_non_negative(token.substr(1, colon - 1));
  const auto denominator = parse_non_negative(token.substr(colon + 1));
  if (!numerator || !denominator || std::max(*numerator, *denominator) > std::numeric_limits<int>::max())
    fail_on_token(token);
  return *denominator == 0 ? Rational{}
                           : Rational{static_cast<int>(*numerator), static_cast<int>(*denominator)};
}

PixelFormat parse_colour_space(std::string_view name) {
  for (const ColourSpace& space : kColourSpaces) {
    if (!name.starts_with(space.name)) continue;
    const std::string_view rest = name.substr(space.name.size());
    const std::int64_t bits = space.has_bit_depth ? parse_non_negative(rest).value_or(0)
                              : rest.empty()      ? 8
                                                  : 0;
    if (bits < 8 || bits > 16) continue;
    return {.layout = space.layout,
            .type = bits > 8 ? DataType::UInt16 : DataType::UInt8,
            .bits = static_cast<int>(bits),
            .limited = space.layout != Layout::Grey,
            .chroma = space.chroma,
            .siting = space.siting};
  }
  fail("its colour space {:?} is not supported", name.substr(0, 40));
}

/// Finds a colour space that can store `format`, preferring one with its chroma siting. Returns null if there
/// is none.
const ColourSpace* space_for(const PixelFormat& format) {
  const ColourSpace* best = nullptr;
  for (const ColourSpace& space : kColourSpaces) {
    if (space.layout != format.layout || space.chroma != format.chroma ||
        space.has_bit_depth != (bits_of(format) > 8))
      continue;
    if (best == nullptr || (best->siting != format.siting && space.siting == format.siting)) best = &space;
  }
  return best;
}

/// Returns FFmpeg's pixel format name for a colour space and bit depth, without the "le" suffix.
std::string ffmpeg_name(const ColourSpace& space, int bits) {
  const std::string depth = bits > 8 ? std::to_string(bits) : "";
  if (space.layout == Layout::Grey) return "gray" + depth;
  return fmt::format("yuv{}{}p{}", space.layout == Layout::Yuva ? "a" : "", space.name.substr(0, 3), depth);
}

/// The XHDR parameter's prefix. Hexadecimal numbers follow it: the primaries and the transfer in 2 digits
/// each, then the fields of `MasteringDisplay` and `ContentLight` in 4 or 8 digits according to their types.
/// Decimal numbers would exceed FFmpeg's limit of 80 bytes for a frame header.
constexpr std::string_view kHdrParameter = " XHDR=";

}  // namespace

Y4mHeader parse_y4m_header(std::string_view line) {
  Y4mHeader header{.frame = {parse_colour_space("420jpeg")}};
  std::optional<bool> limited;
  for (std::size_t start = 0, end = 0; start < line.size(); start = end + 1) {
    end = std::min(line.find(' ', start), line.size());
    const std::string_view token = trimmed(line.substr(start, end - start));
    if (token.empty()) continue;
    const std::string lower = lower_case(token);
    if (token[0] == 'W') header.frame.size.width = parse_dimension(token);
    if (token[0] == 'H') header.frame.size.height = parse_dimension(token);
    if (token[0] == 'F') header.stream.frame_rate = parse_rational(token);
    if (token[0] == 'A') header.stream.sample_aspect_ratio = parse_rational(token);
    if (token[0] == 'C') header.frame.format = parse_colour_space(std::string_view(lower).substr(1));
    if (token == "It" || token == "Ib")
      header.stream.field_order = static_cast<FieldOrder>(kFieldOrderCodes.find(token[1]));
    if (lower == "xcolorrange=full" || lower == "xcolorrange=limited") limited = lower.ends_with("limited");
    for (std::size_t index = 0; index < kMatrices.size(); ++index) {
      if (lower == "xcolormatrix=" + lower_case(kMatrices[index])) header.matrix = static_cast<Matrix>(index);
    }
  }
  check_frame_size(header.frame.size);
  header.frame.format.limited = limited.value_or(header.frame.format.limited);
  return header;
}

std::string format_y4m_header(const Texture& frame, const StreamInfo& stream) {
  const PixelFormat& format = frame.format;
  const ColourSpace& space = *space_for(format);
  const Rational aspect =
      stream.sample_aspect_ratio.numerator > 0 ? stream.sample_aspect_ratio : Rational{0, 0};
  return fmt::format(
      "{} W{} H{} F{}:{} I{} A{}:{} C{}{} XCOLORRANGE={}{}\n", kY4mSignature, frame.size.width,
      frame.size.height, stream.frame_rate.numerator, stream.frame_rate.denominator,
      kFieldOrderCodes[static_cast<int>(stream.field_order)], aspect.numerator, aspect.denominator,
      space.name, space.has_bit_depth ? std::to_string(bits_of(format)) : "",
      format.limited ? "LIMITED" : "FULL",
      is_yuv(format) ? fmt::format(" XCOLORMATRIX={}", kMatrices[static_cast<int>(format.matrix)]) : "");
}

std::string format_y4m_colorimetry(const Colorimetry& colours) {
  if (!colours.is_beyond_sdr()) return {};
  const MasteringDisplay& display = colours.mastering_display;
  return fmt::format("{}{:02X}{:02X}{:04X}{:08X}{:08X}{:04X}{:04X}", kHdrParameter, colours.primaries,
                     colours.transfer, fmt::join(display.chromaticities, ""), display.max_luminance,
                     display.min_luminance, colours.content_light.max_cll, colours.content_light.max_fall);
}

Colorimetry parse_y4m_colorimetry(std::string_view frame_parameters) {
  Colorimetry colours;
  const std::size_t start = frame_parameters.find(kHdrParameter);
  if (start == std::string_view::npos) return colours;
  std::string_view digits = frame_parameters.substr(start + kHdrParameter.size());
  const auto take = [&](auto& number) {
    const std::size_t count = 2 * sizeof number;
    const std::string field(digits.substr(0, count));
    const char* end = field.data() + field.size();
    if (field.size() < count || std::from_chars(field.data(), end, number, 16).ptr != end)
      fail_on_token(frame_parameters.substr(start + 1));
    digits.remove_prefix(count);
  };
  take(colours.primaries);
  take(colours.transfer);
  std::ranges::for_each(colours.mastering_display.chromaticities, take);
  take(colours.mastering_display.max_luminance);
  take(colours.mastering_display.min_luminance);
  take(colours.content_light.max_cll);
  take(colours.content_light.max_fall);
  return colours;
}

PixelFormat y4m_format_named(std::string_view name, const PixelFormat& like) {
  const std::string lower = lower_case(name);
  for (const ColourSpace& space : kColourSpaces) {
    for (const int bits : {8, 9, 10, 12, 14, 16}) {
      const std::string own = ffmpeg_name(space, bits);
      if (space.has_bit_depth != (bits > 8) || (lower != own && lower != own + "le")) continue;
      PixelFormat format =
          parse_colour_space(fmt::format("{}{}", space.name, bits > 8 ? std::to_string(bits) : ""));
      if (is_yuv(format) == is_yuv(like)) format.limited = like.limited;
      format.matrix = like.matrix;
      format.siting = like.siting;
      format.siting = space_for(format)->siting;
      return format;
    }
  }
  fail("Y4M has no pixel format {:?}; it takes the likes of yuv420p, yuv422p10le, yuva444p and gray", name);
}

PixelFormat y4m_format(PixelFormat format, Size size) {
  const bool is_grey = format.layout == Layout::Grey;
  if (!is_yuv(format)) {
    format.chroma = {1, 1};
    format.matrix = default_matrix(size);
    format.limited = format.limited || !is_grey;
  }
  if (has_alpha(format)) {
    format = {.layout = Layout::Yuva, .limited = format.limited, .matrix = format.matrix, .chroma = {1, 1}};
  } else {
    format.layout = is_grey ? Layout::Grey : Layout::Yuv;
  }
  if (space_for(format) == nullptr) format.chroma = {1, 1};
  format.siting = space_for(format)->siting;
  return format;
}

}  // namespace impasto::video
