#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>

#include "base/files.h"
#include "frames/frame.h"
#include "media/codec.h"
#include "media/orientation.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

std::array<Codec, 2> codecs() { return {png_codec(), jpeg_codec()}; }

Codec codec_by_content(InputFile& input, const fs::path& file) {
  std::string start(std::min<std::uint64_t>(input.size(), 16), '\0');
  input.read(0, std::as_writable_bytes(std::span(start)));
  for (const Codec& codec : codecs()) {
    if (start.starts_with(codec.signature)) return codec;
  }
  fail("cannot read {}: it is {}", file.string(), start.empty() ? "empty" : "not a PNG or JPEG picture");
}

Codec codec_by_ending(const fs::path& file) {
  std::string ending = file.extension().string();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const Codec& codec : codecs()) {
    if (std::ranges::count(codec.endings, ending) > 0) return codec;
  }
  fail("cannot write {}: the name must end in .png, .jpg or .jpeg", file.string());
}

/// A grey picture's profile does not describe the colours that a network gives it, nor the other way round.
bool profile_fits(const Picture& picture) {
  constexpr std::size_t kColourSpaceOffset = 16;
  const std::string_view profile(reinterpret_cast<const char*>(picture.icc_profile.data()),
                                 picture.icc_profile.size());
  return profile.size() > kColourSpaceOffset &&
         profile.substr(kColourSpaceOffset).starts_with(picture.pixels.shape()[2] >= 3 ? "RGB " : "GRAY");
}

std::vector<std::string> losses(const Codec& codec, const Tensor& pixels) {
  std::vector<std::string> lines;
  if (!codec.has_alpha && pixels.shape()[2] % 2 == 0) {
    lines.push_back(fmt::format("dropped the alpha, which {} cannot hold; PNG keeps it", codec.name));
  }
  if (!codec.has_16_bits && pixels.type() == DataType::UInt16) {
    lines.push_back(fmt::format("rounded 16 bits to the 8 that {} holds; PNG keeps them", codec.name));
  }
  return lines;
}

}  // namespace

Picture read_picture(const fs::path& file) {
  InputFile input(file);
  const Codec codec = codec_by_content(input, file);
  std::vector<std::byte> bytes(input.size());
  input.read(0, bytes);
  try {
    auto [picture, exif] = codec.decode(bytes);
    picture.pixels = upright(picture.pixels, exif_orientation(exif));
    return picture;
  } catch (const Error& error) {
    fail("cannot read {} as {}: {}", file.string(), codec.name, error.what());
  }
}

void check_picture_output(const fs::path& file) {
  codec_by_ending(file);
  const PendingFile trial(file);
}

std::vector<std::string> write_picture(const fs::path& file, const Picture& picture) {
  check_frame(picture.pixels);
  const Codec codec = codec_by_ending(file);
  PendingFile output(file);
  try {
    codec.encode(profile_fits(picture) ? picture : Picture{picture.pixels}, output.stream());
  } catch (const Error& error) {
    const char* cause = std::ferror(output.stream()) != 0 ? std::strerror(errno) : error.what();
    fail("cannot write {}: {}", file.string(), cause);
  }
  output.commit();
  return losses(codec, picture.pixels);
}

}  // namespace impasto
