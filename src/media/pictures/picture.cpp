// Implements impasto/media.h: selects a codec, and adapts pixels and metadata to the output format.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/elements.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/pictures/codec.h"
#include "media/pictures/geometry.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/linear_light.h"
#include "media/pictures/samples.h"
#include "platform/files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

const Codec* find_by_signature(InputFile& input) {
  std::string start(std::min<std::uint64_t>(input.size(), Codec::kSignatureBytes), '\0');
  input.read(0, std::as_writable_bytes(std::span(start)));
  const auto found =
      std::ranges::find_if(codecs(), [&](const Codec& codec) { return codec.recognises(start); });
  return found != codecs().end() ? &*found : nullptr;
}

std::string extension_of(const fs::path& file) { return lower_case(utf8(picture_file_of(file).extension())); }

const Codec* find_by_extension(const fs::path& file) {
  const std::string extension = extension_of(file);
  const auto found = std::ranges::find_if(
      codecs(), [&](const Codec& codec) { return std::ranges::count(codec.extensions, extension) > 0; });
  return found != codecs().end() ? &*found : nullptr;
}

void check_library(const Codec& codec) {
  if (codec.decode == nullptr) fail("this build has no {}; install that, and build again", codec.library);
}

const Codec& codec_for_output(const fs::path& file) try {
  const Codec* codec = picture_file_of(file) == file ? find_by_extension(file) : nullptr;
  if (codec == nullptr)
    fail("the name must end in .png, .jpg, .jpeg, .webp, .tif, .tiff, .bmp, .avif or .exr");
  check_library(*codec);
  if (codec->encode == nullptr) fail("{} pictures are only read; PNG and AVIF are written", codec->name);
  return *codec;
} catch (const Error& error) {
  fail("cannot write {}: {}", utf8(file), error.what());
}

Picture decode_file(const fs::path& name, FrameSelection frames, bool accepts_cut_off) {
  const fs::path file = picture_file_of(name);
  InputFile input(file);
  const Codec* codec = find_by_signature(input);
  if (codec == nullptr)
    fail(
        "cannot read {}: it is {}", utf8(file),
        input.size() == 0 ? "empty" : "not a PNG, JPEG, WebP, TIFF, BMP, GIF, AVIF, HEIC or OpenEXR picture");
  std::string bytes(input.size(), '\0');
  input.read(0, std::as_writable_bytes(std::span(bytes)));
  try {
    check_library(*codec);
    Picture picture =
        codec->decode(bytes, {frames, file == name ? "" : utf8(name).substr(utf8(file).size() + 1)});
    if (picture.is_cut_off && !accepts_cut_off) throw Error(kTruncatedMessage);
    normalize_decoded_picture(picture);
    return picture;
  } catch (const Error& error) {
    fail("cannot read {} as {}: {}", utf8(file), codec->name, error.what());
  }
}

void check_frames(const Picture& picture) {
  const Tensor& first = picture.pixels;
  const Shape& shape = first.shape();
  const bool is_float_still = is_float(first.type()) && first.type() != DataType::Float64 &&
                              shape.size() == 3 && shape[2] <= 4 && first.count() > 0 &&
                              picture.animation.later_frames.empty();
  if (!is_picture(first) && !is_float_still) {
    fail("a picture is uint8 or uint16 of shape [height, width, 1 to 4], or a still of floats, not {} {}",
         name_of(first.type()), to_string(shape));
  }
  const auto& [later_frames, delays, plays] = picture.animation;
  for (const Tensor& frame : later_frames) {
    if (frame.type() != first.type() || frame.shape() != first.shape())
      fail("the frames of an animation must have one type and shape");
  }
  if (!later_frames.empty() && (delays.size() != later_frames.size() + 1 ||
                                std::ranges::count(delays, 0U, &Animation::Delay::denominator) > 0))
    fail("an animation needs a delay for each frame, with a denominator other than 0");
}

/// Adapts the pixels and their colour metadata to what the format supports. Returns a note for each loss.
std::vector<std::string> adapt_to_format(const Codec& codec, Picture& picture) {
  std::vector<std::string> notes;
  if (!codec.has_animation && !picture.animation.later_frames.empty()) {
    notes.push_back(fmt::format(
        "kept only the first of the animation's {} frames, since {} holds one; PNG and WebP keep all",
        picture.animation.delays.size(), codec.name));
    picture.animation = {};
  }
  if (!codec.has_floats) encode_as_srgb(picture, notes);
  if (!codec.has_integers) {
    decode_to_linear(picture, notes);
    return notes;
  }
  if (!picture.exr_attributes.empty())
    leave_out(picture, fmt::format("the OpenEXR attributes {}",
                                   fmt::join(std::views::keys(picture.exr_attributes), ", ")));
  if (is_float(picture.pixels.type())) {
    if (!std::exchange(picture.png_chunks, {}).empty()) leave_out(picture, "the chromaticities");
  } else if (!codec.has_png_chunks && !(codec.has_cicp && picture.png_chunks.contains("cICP"))) {
    replace_png_colour_chunks(picture, notes);
  }
  match_profile(picture, colour_channels(picture.pixels) == 3 || !codec.has_grey);
  if (!codec.has_alpha && has_alpha_channel(picture.pixels)) {
    // Simply dropping the alpha would reveal the pixels that it hides.
    picture.pixels = flatten_over_white(picture.pixels);
    notes.push_back(
        fmt::format("put the picture over white, since {} holds no alpha; PNG keeps it", codec.name));
  }
  if (!codec.has_16_bits && picture.pixels.type() == DataType::UInt16)
    notes.push_back(fmt::format("rounded 16 bits to the 8 that {} holds; PNG keeps them", codec.name));
  return notes;
}

}  // namespace

Texture picture_texture(const Tensor& pixels) {
  Texture texture = Texture::of(pixels);
  texture.format.linear = texture.format.premultiplied = is_float(pixels.type());
  return texture;
}

Picture read_picture(const fs::path& file) {
  Picture picture = decode_file(file, FrameSelection::First, false);
  std::vector<std::string> notes;
  encode_as_srgb(picture, notes);
  return picture;
}

Picture read_whole_picture(const fs::path& file) { return decode_file(file, FrameSelection::All, true); }

Tensor read_guide(const fs::path& file) { return decode_file(file, FrameSelection::First, false).pixels; }

fs::path picture_file_of(const fs::path& name) {
  constexpr std::string_view kSeparator = ".exr:";
  const std::string text = utf8(name);
  const std::size_t at = lower_case(text).rfind(kSeparator);
  if (std::error_code missing; at == std::string::npos || fs::exists(name, missing)) return name;
  return utf8_path(text.substr(0, at + kSeparator.size() - 1));
}

bool has_picture_ending(const fs::path& file) {
  return find_by_extension(file) != nullptr && extension_of(file) != ".apng";
}

std::optional<std::string> picture_ending_for(const fs::path& file) {
  // These files are TIFF in form, but hold a sensor's readings.
  constexpr std::string_view kCameraRaw[] = {".3fr", ".arw", ".cr2", ".dng", ".erf", ".iiq",
                                             ".nef", ".nrw", ".pef", ".sr2", ".srw"};
  const auto is_written = [](const Codec& codec) { return codec.encode != nullptr; };
  if (const Codec* codec = find_by_extension(file))
    return is_written(*codec) ? utf8(picture_file_of(file).extension()) : ".png";
  InputFile input(file);
  const Codec* codec = find_by_signature(input);
  if (codec == nullptr || std::ranges::count(kCameraRaw, extension_of(file)) > 0) return std::nullopt;
  return std::string(is_written(*codec) ? codec->extensions.front() : ".png");
}

void check_picture_output(const fs::path& file, std::optional<int> quality) {
  if (const Codec& codec = codec_for_output(file); quality && !codec.has_quality)
    fail("{} is lossless, so a quality has no effect on {}", codec.name, utf8(file));
  const AtomicFile trial(file);
}

std::vector<std::string> write_picture(const fs::path& file, const Picture& picture,
                                       std::optional<int> quality) {
  if (quality && (*quality < 0 || *quality > 100)) fail("a quality is from 0 to 100, not {}", *quality);
  const Codec& codec = codec_for_output(file);
  AtomicFile output(file);
  Picture adapted = picture;
  std::vector<std::string> notes;
  try {
    check_frames(adapted);
    rescale_metadata(adapted);
    notes = adapt_to_format(codec, adapted);
    codec.encode(adapted, quality, output.stream());
  } catch (const Error& error) {
    const std::string cause = std::ferror(output.stream()) != 0 ? last_system_error() : error.what();
    fail("cannot write {}: {}", utf8(file), cause);
  }
  output.commit();
  for (const std::string& what : adapted.left_out) notes.push_back("left out " + what);
  return notes;
}

}  // namespace impasto
