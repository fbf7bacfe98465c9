// Instance norm statistics. The moments of each part of an image are computed separately, and merged in a
// fixed order.
#pragma once

#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {

/// Lays out the moments of all parts of all images in a kernel's shared scratch.
class NormStatistics {
 public:
  NormStatistics(NormScaleShift factors, Index parts_per_image)
      : factors_(std::move(factors)), parts_(parts_per_image), channels_(factors_.scale.shape[1]) {}

  Index floats() const { return factors_.scale.count() * parts_ * Moments::RowCount; }
  /// Returns the moments of a part. Parts are numbered consecutively across all images.
  Moments moments(float* memory, Index part, Index first_channel) const {
    return {{memory + part * Moments::RowCount * channels_ + first_channel, channels_}};
  }

  /// Merges the moments, and writes the scale and shift. Every part must have its moments by then.
  void write_factors(const Dispatch& dispatch, ThreadPool& pool, float* memory) const;

 private:
  void write_factors(const Dispatch& dispatch, float* memory, Index image, Index first_channel) const;
  /// Finishes a group norm, whose shift and scale hold each channel's own mean and variance until then.
  void merge_groups(const Dispatch& dispatch) const;
  /// Writes the scale and the shift of a plane, which is one channel of one image.
  void store(const Dispatch& dispatch, Index plane, double mean, double variance) const;

  NormScaleShift factors_;
  Index parts_;
  Index channels_;
};

}  // namespace impasto::cpu
