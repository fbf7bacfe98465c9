// Reads and writes picture files. These functions are in the library `impasto_media`, so that the engine
// itself links no codec.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

/// A picture's resolution in pixels per inch.
struct Resolution {
  double x = 0;
  double y = 0;
  bool has_unit = true;  ///< If false, `x` and `y` give only the pixel aspect ratio.
};

/// A text chunk of a PNG file, or a comment of a JPEG file.
struct PictureText {
  std::string keyword = "Comment";
  std::string text;  ///< The text in UTF-8. Invalid UTF-8 is interpreted as Latin-1.
  std::string language;
  std::string translated_keyword;
};

/// The timing of an animation, and its frames after the first.
struct Animation {
  /// How long a frame is displayed, as a fraction in seconds.
  struct Delay {
    std::uint32_t numerator = 1;
    std::uint32_t denominator = 10;
  };

  /// The frames after the first, fully composited and of its type and shape.
  std::vector<Tensor> later_frames;
  std::vector<Delay> delays;  ///< The delay of each frame, including the first.
  std::uint32_t plays = 0;    ///< How many times the animation plays. 0 loops forever.
};

/// A picture's pixels and metadata. A member is empty if the file has no such data.
struct Picture {
  /// The upright pixels, laid out as a frame: [height, width, channels] of uint8 or uint16. See frames.h.
  /// `read_whole_picture` may also give float16 or float32, which are linear light and premultiplied by
  /// alpha.
  Tensor pixels;
  std::vector<std::byte> icc_profile;
  /// The EXIF data from its TIFF header on, without the orientation, dimensions and thumbnail, which go stale
  /// when the pixels change.
  std::vector<std::byte> exif;
  /// PNG's colour chunks other than iCCP, by chunk type, such as "gAMA".
  std::map<std::string, std::vector<std::byte>> png_chunks;
  /// The XMP packet, without the properties that go stale when the pixels change.
  std::string xmp;
  /// Photoshop's image resource blocks, which hold the IPTC data and any clipping path.
  std::string photoshop_resources;
  std::vector<PictureText> texts;
  std::optional<Resolution> resolution;
  /// The size that the metadata describes. If `pixels` has another size when it is written, resolutions are
  /// scaled to preserve the print size. Zero disables that.
  std::int64_t original_width = 0;
  std::int64_t original_height = 0;

  Animation animation;  ///< The animation, which only `read_whole_picture` fills in.
  /// Whether the file is truncated, so that rows, detail or frames are missing.
  bool is_cut_off = false;
  /// Descriptions of file content that this structure does not hold, such as "the motion photo's clip".
  std::vector<std::string> left_out;
  /// The attributes of an OpenEXR header that no member above holds, by name. Each is its type's name, a zero
  /// byte, and its value as stored.
  std::map<std::string, std::string> exr_attributes;
};

/// Returns a view of a picture's pixels, whose format says what floats mean.
Texture picture_texture(const Tensor& pixels);

/// Reads a picture in any format of docs/pictures.md, which is detected from the content. Of an animation it
/// reads one frame, and floats become 16-bit sRGB. Throws if the file is truncated or corrupt.
///
/// In all readers, "render.exr:albedo" names one layer of an OpenEXR file.
Picture read_picture(const std::filesystem::path& file);

/// Reads a picture with all its animation frames, and with floats as they are. Of a truncated file it returns
/// what can be decoded.
Picture read_whole_picture(const std::filesystem::path& file);

/// Reads the pixels for a model's other input, as `read_picture` does, but keeps floats.
Tensor read_guide(const std::filesystem::path& file);

/// Returns `name` without any layer.
std::filesystem::path picture_file_of(const std::filesystem::path& name);

/// Returns whether `file` has the extension of a picture. ".apng" and ".gif" do not count, since those can be
/// videos too.
bool has_picture_ending(const std::filesystem::path& file);

/// Returns the extension for a copy of `file`: its own if that is a picture extension, and otherwise the
/// usual one for its content. A format that is only read gives ".png". Returns nullopt if neither the file's
/// name nor its content is that of a picture.
std::optional<std::string> picture_ending_for(const std::filesystem::path& file);

/// Throws if `write_picture` could not create `file`, or would ignore `quality`, so that a caller can fail
/// before slow work.
void check_picture_output(const std::filesystem::path& file, std::optional<int> quality = {});

/// Writes a picture atomically, in the format that the file's extension selects. `quality` is from 0 to 100.
/// Without it, JPEG uses 95, AVIF uses 90 and WebP is lossless.
///
/// Returns a note for each thing that the format could not store, such as alpha, and for each entry of
/// `left_out`.
std::vector<std::string> write_picture(const std::filesystem::path& file, const Picture& picture,
                                       std::optional<int> quality = {});

}  // namespace impasto
