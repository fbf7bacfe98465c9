// Pictures as training holds them: uint8 [height, width, channels].
#pragma once

#include <filesystem>

#include "base/rng.h"
#include "impasto/textures.h"

namespace impasto::train {

using Paths = std::vector<std::filesystem::path>;

// In order, and without hidden ones.
Paths files_in(const std::filesystem::path& folder);
Paths folders_in(const std::filesystem::path& folder);
/// With those of its folders.
Paths pictures_in(const std::filesystem::path& folder);

inline Size size_of_picture(const Tensor& picture) { return {picture.shape()[1], picture.shape()[0]}; }

/// Shares the elements of one of a batch.
Tensor sample_of(const Tensor& batch, std::int64_t index);

/// As RGB, on white.
Tensor read_rgb(const std::filesystem::path& file);
/// Bicubically.
Tensor resized(const Tensor& picture, Size size);
/// By `factor`, and to no side under `least`.
Tensor scaled(const Tensor& picture, double factor, std::int64_t least);

/// Where a sample lies in a picture. Past its edges, the picture repeats them.
struct Cut {
  double left = 0;
  double top = 0;
  double step = 1;  ///< From one pixel of the sample to the next.
  bool mirrors = false;
  bool flips = false;
  bool transposes = false;  ///< For square samples.

  static Cut middle(Size picture, std::int64_t side, double step = 1);
  /// On whole pixels.
  static Cut anywhere(Size picture, std::int64_t side, double step, Rng& rng);
};

/// Fills `sample` bilinearly, with as many of the picture's channels as it has.
void cut_out(const Tensor& picture, const Cut& cut, Tensor& sample);

}  // namespace impasto::train
