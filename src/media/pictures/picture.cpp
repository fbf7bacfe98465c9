// Implements impasto/media.h: selects a codec, and adapts pixels and metadata to the output format.
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "frames/texture.h"
#include "media/pictures/codec.h"
#include "media/pictures/geometry.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/samples.h"
#include "platform/files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

std::array<Codec, 3> codecs() { return {png_codec(), jpeg_codec(), webp_codec()}; }

std::optional<Codec> find_by_signature(InputFile& input) {
  std::string start(std::min<std::uint64_t>(input.size(), 16), '\0');
  input.read(0, std::as_writable_bytes(std::span(start)));
  for (const Codec& codec : codecs()) {
    if (start.find(codec.signature, codec.signature_offset) == codec.signature_offset) return codec;
  }
  return std::nullopt;
}

std::optional<Codec> find_by_extension(const fs::path& file) {
  for (const Codec& codec : codecs()) {
    if (std::ranges::count(codec.extensions, lower_case(utf8(file.extension()))) > 0) return codec;
  }
  return std::nullopt;
}

Codec codec_by_extension(const fs::path& file) {
  if (std::optional<Codec> codec = find_by_extension(file)) return *codec;
  fail("cannot write {}: the name must end in .png, .jpg, .jpeg or .webp", utf8(file));
}

Picture decode_file(const fs::path& file, FrameSelection frames, bool accepts_cut_off) {
  InputFile input(file);
  const std::optional<Codec> codec = find_by_signature(input);
  if (!codec)
    fail("cannot read {}: it is {}", utf8(file),
         input.size() == 0 ? "empty" : "not a PNG, JPEG or WebP picture");
  std::string bytes(input.size(), '\0');
  input.read(0, std::as_writable_bytes(std::span(bytes)));
  try {
    Picture picture = codec->decode(bytes, frames);
    if (picture.is_cut_off && !accepts_cut_off) throw Error(kTruncatedMessage);
    normalize_decoded_picture(picture);
    return picture;
  } catch (const Error& error) {
    fail("cannot read {} as {}: {}", utf8(file), codec->name, error.what());
  }
}

void check_frames(const Picture& picture) {
  const Tensor& first = picture.pixels;
  if (!is_picture(first)) {
    fail("a picture is uint8 or uint16 of shape [height, width, 1 to 4], not {} {}", name_of(first.type()),
         to_string(first.shape()));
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
  if (!codec.has_png_chunks) replace_png_colour_chunks(picture, notes);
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

Picture read_picture(const fs::path& file) { return decode_file(file, FrameSelection::First, false); }
Picture read_whole_picture(const fs::path& file) { return decode_file(file, FrameSelection::All, true); }

bool has_picture_ending(const fs::path& file) {
  // An .apng file is excluded because it can also be the input or the output of a video.
  return find_by_extension(file) && lower_case(utf8(file.extension())) != ".apng";
}

std::optional<std::string> picture_ending_for(const fs::path& file) {
  if (find_by_extension(file)) return utf8(file.extension());
  InputFile input(file);
  const std::optional<Codec> codec = find_by_signature(input);
  return codec ? std::optional(std::string(codec->extensions.front())) : std::nullopt;
}

void check_picture_output(const fs::path& file, std::optional<int> quality) {
  if (const Codec codec = codec_by_extension(file); quality && !codec.has_quality)
    fail("{} is lossless, so a quality has no effect on {}", codec.name, utf8(file));
  const AtomicFile trial(file);
}

std::vector<std::string> write_picture(const fs::path& file, const Picture& picture,
                                       std::optional<int> quality) {
  if (quality && (*quality < 0 || *quality > 100)) fail("a quality is from 0 to 100, not {}", *quality);
  const Codec codec = codec_by_extension(file);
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
