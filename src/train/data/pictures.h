// Loading, resizing and cropping of training pictures, which are uint8 [height, width, channels].
#pragma once

#include <filesystem>

#include "base/rng.h"
#include "impasto/textures.h"

namespace impasto::train {

using Paths = std::vector<std::filesystem::path>;

// These two list a folder in sorted order, without its hidden entries.
Paths files_in(const std::filesystem::path& folder);
Paths folders_in(const std::filesystem::path& folder);
/// Lists the pictures of a folder and, recursively, of its subfolders.
Paths pictures_in(const std::filesystem::path& folder);

inline Size size_of_picture(const Tensor& picture) { return {picture.shape()[1], picture.shape()[0]}; }

/// Returns a view of a tensor's elements from `first` on.
Tensor part_of(const Tensor& whole, std::int64_t first, const Shape& shape);
/// Returns one sample of a batch, as a view of the same memory.
Tensor sample_of(const Tensor& batch, std::int64_t index);

/// Reads a picture as 8-bit RGB. Transparent pixels are composited on white.
Tensor read_rgb(const std::filesystem::path& file);
/// Resizes with an antialiased bicubic filter.
Tensor resized(const Tensor& picture, Size size);
/// Downscales to about `max_pixels` if there are more, but keeps each side at least `min_side` long.
Tensor limited(const Tensor& picture, double max_pixels, std::int64_t min_side);

// In these two, `file` names the picture in an error.
/// Throws if the picture is too small for a sample with this side.
void require_side(const Tensor& picture, std::int64_t side, const std::filesystem::path& file);
/// Resizes so that the shorter side is `short_side`.
Tensor fitted(const Tensor& picture, std::int64_t short_side, const std::filesystem::path& file);

/// The position and orientation of a sample in a picture. Coordinates outside the picture clamp to its edge.
struct Crop {
  double left = 0;
  double top = 0;
  double step = 1;          ///< The distance between two pixels of the sample, in pixels of the picture.
  bool mirrors = false;     ///< Flips horizontally.
  bool flips = false;       ///< Flips vertically.
  bool transposes = false;  ///< Swaps rows and columns. The sample must be square.

  static Crop centred(Size picture, std::int64_t side, double step = 1);
  /// Returns a random crop whose corner lies on a whole pixel.
  static Crop random(Size picture, std::int64_t side, double step, Rng& rng);
};

/// Fills `sample` by bilinear interpolation. If it has fewer channels than the picture, it takes the first
/// ones.
void extract_crop(const Tensor& picture, const Crop& crop, Tensor& sample);

}  // namespace impasto::train
