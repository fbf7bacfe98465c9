// Makes the damaged inputs from which a network learns to restore real files.
#pragma once

#include <optional>

#include "train/data/pictures.h"

namespace impasto::train {

/// The damage done to one sample, in the order in which a camera and the web do it.
struct Degradation {
  enum class Filter : std::uint8_t { Bicubic, Lanczos, Bilinear, Box };

  /// Returns a random mixture for an upscaler, or for a denoiser. Some mixtures are clean, and at a
  /// `strength` of 0 all are.
  static Degradation random(double strength, bool is_for_denoiser, Rng& rng);

  /// Fills the RGB picture `damaged`, of any size, from `clean`. `rng` draws the noise.
  void apply(const Tensor& clean, Rng rng, Tensor& damaged) const;

  double blur = 0;  ///< The standard deviation of a Gaussian, in pixels of the result.
  Filter filter = Filter::Bicubic;
  double noise = 0;  ///< The standard deviation, in levels of 255.
  bool is_noise_grey = false;
  std::optional<int> jpeg_quality;
  bool subsamples = true;
};

}  // namespace impasto::train
