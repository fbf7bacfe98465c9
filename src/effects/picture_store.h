// Copies pictures into and out of the planes that `InterpolatePlane` works on.
#pragma once

#include <vector>

#include "impasto/textures.h"

namespace impasto {

/// An upright picture on the device, with a dense tensor for each plane.
struct StoredPicture {
  Texture view() const;

  PixelFormat format;
  Size size;
  std::vector<DeviceTensor> planes;
};

/// Keeps upright pictures of 8 or 16-bit integers in their own format, and any other as float32 RGBA.
class PictureStore {
 public:
  explicit PictureStore(const Queue& queue);

  /// Returns a picture with the format and size of `like`, and no content yet.
  StoredPicture allocate(const StoredPicture& like) const;
  StoredPicture read(const Texture& texture);
  /// Returns the picture with the format and size of `like`.
  StoredPicture convert(const StoredPicture& picture, const StoredPicture& like);
  Fence write(const StoredPicture& picture, const Texture& target);

 private:
  DeviceTensor as_rgba(const StoredPicture& picture);

  Queue queue_;
  Converter rgba_;
};

}  // namespace impasto
