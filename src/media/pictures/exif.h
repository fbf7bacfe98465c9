// Reads and edits EXIF data with libexif.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "impasto/media.h"

namespace impasto {

/// The header that precedes EXIF data in a JPEG APP1 segment, and in some other files.
constexpr std::string_view kExifHeader("Exif\0\0", 6);

/// Prepends `kExifHeader` to EXIF data that starts at its TIFF header. Data that already has it is unchanged.
std::string with_exif_header(std::span<const std::byte> exif);

/// Returns the EXIF orientation (1 to 8), if there is one, and strips the orientation, dimensions and
/// thumbnail from `Picture::exif`. A picture without a resolution gets the EXIF one, along the stored axes.
std::optional<int> extract_orientation(Picture& picture);

/// Sets the orientation, for a format that states it in a place of its own.
void set_exif_orientation(Picture& picture, int orientation);

/// Makes EXIF data of the tags that describe the picture of a TIFF file: the texts of its first directory,
/// and its EXIF and GPS directories.
std::vector<std::byte> exif_of_tiff(std::string_view file);

/// Multiplies the image and focal-plane resolutions in the EXIF data by `x` and `y`.
void scale_exif_resolution(std::vector<std::byte>& exif, double x, double y);
void set_exif_resolution(std::vector<std::byte>& exif, const Resolution& resolution);

/// Removes the largest tags until the EXIF data has at most `size` bytes, and records them in `left_out`.
void shrink_exif(Picture& picture, std::size_t size);

}  // namespace impasto
