#include "media/pictures/geometry.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "media/pictures/exif.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/samples.h"
#include "media/pictures/xmp.h"

namespace impasto {
namespace {

constexpr std::string_view kGoogleCamera = "http://ns.google.com/photos/1.0/camera/";
constexpr std::string_view kGooglePanorama = "http://ns.google.com/photos/1.0/panorama/";

/// The namespace and name prefix of each XMP property that would be wrong in a new file.
constexpr std::pair<std::string_view, std::string_view> kOutdatedProperties[] = {
    // These properties duplicate the file's own header, or hold a thumbnail.
    {kXmpTiff.uri, "ImageWidth"},
    {kXmpTiff.uri, "ImageLength"},
    {kXmpTiff.uri, "XResolution"},
    {kXmpTiff.uri, "YResolution"},
    {kXmpTiff.uri, "ResolutionUnit"},
    {kXmpExif.uri, "PixelXDimension"},
    {kXmpExif.uri, "PixelYDimension"},
    {kXmpBasic.uri, "Thumbnails"},
    // These properties refer to a video clip or a gain map that is appended to the picture.
    {kGoogleCamera, "MotionPhoto"},
    {kGoogleCamera, "MicroVideo"},
    {"http://ns.google.com/photos/1.0/container/", ""},
    {"http://ns.google.com/photos/dd/1.0/device/", "Container"},
    {"http://ns.adobe.com/hdr-gain-map/1.0/", ""}};

void remove_outdated_properties(Picture& picture, bool is_oriented_by_exif) {
  picture.xmp.erase(picture.xmp.find_last_not_of('\0') + 1);
  if (picture.xmp.empty()) return;
  Xmp xmp(picture.xmp);
  for (const auto& [uri, prefix] : kOutdatedProperties) xmp.remove(uri, prefix);
  // Viewers disagree on an orientation that only XMP states. Keeping it makes each viewer behave as before.
  if (is_oriented_by_exif) xmp.remove(kXmpTiff.uri, "Orientation");
  picture.xmp = xmp.text();
}

void scale_panorama(std::string& packet, double x, double y) {
  if (packet.empty()) return;
  Xmp xmp(packet);
  for (const char* name : {"FullPanoWidthPixels", "CroppedAreaImageWidthPixels", "CroppedAreaLeftPixels"})
    xmp.scale(kGooglePanorama, name, x);
  for (const char* name : {"FullPanoHeightPixels", "CroppedAreaImageHeightPixels", "CroppedAreaTopPixels"})
    xmp.scale(kGooglePanorama, name, y);
  packet = xmp.text();
}

}  // namespace

void normalize_decoded_picture(Picture& picture) {
  const std::optional<int> orientation = extract_orientation(picture);
  remove_outdated_properties(picture, orientation.has_value());
  remove_outdated_resources(picture);
  if (orientation > 1) {
    picture.pixels = apply_orientation(picture.pixels, *orientation);
    for (Tensor& frame : picture.animation.later_frames) frame = apply_orientation(frame, *orientation);
    remove_paths(picture);
  }
  if (orientation >= 5 && picture.resolution) std::swap(picture.resolution->x, picture.resolution->y);
  picture.original_height = picture.pixels.shape()[0];
  picture.original_width = picture.pixels.shape()[1];
}

void rescale_metadata(Picture& picture) {
  if (picture.original_width <= 0 || picture.original_height <= 0) return;
  const auto width = static_cast<double>(picture.original_width);
  const auto height = static_cast<double>(picture.original_height);
  double x = static_cast<double>(picture.pixels.shape()[1]) / width;
  double y = static_cast<double>(picture.pixels.shape()[0]) / height;
  if (x == 1 && y == 1) return;
  scale_panorama(picture.xmp, x, y);
  // If the factors differ only because the dimensions were rounded, use one factor to keep the pixels square.
  if (std::abs(x - y) * std::min(width, height) <= 1) x = y = width > height ? x : y;
  scale_exif_resolution(picture.exif, x, y);
  if (!picture.resolution || (!picture.resolution->has_unit && x == y)) return;
  picture.resolution->x *= x;
  picture.resolution->y *= y;
}

}  // namespace impasto
