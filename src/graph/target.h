#pragma once

#include "graph/primitives.h"
#include "impasto/precision.h"

namespace impasto {

/// What the passes may ask of the back end that they prepare a program for.
class Target {
 public:
  virtual ~Target() = default;

  /// Whether it runs this result of a fusion, and faster than the parts. What lowering gives it must run.
  virtual bool accepts(const Primitive& fused, Precision precision) const = 0;

  /// Whether this convolution, whose sources are all upsampled, is faster as sub-pixel phases of fewer taps.
  virtual bool prefers_phases(const Convolution& conv, Precision precision) const = 0;

  /// Images of at most this many channels are stored plane by plane, and all others pixel by pixel.
  virtual int planar_channel_limit() const { return 0; }

  /// Whether activations are stored as float16.
  virtual bool stores_fp16(Precision /*precision*/) const { return false; }

  /// Pixels whose channels lie side by side are best a multiple of this many elements apart.
  virtual int pixel_alignment(Precision /*precision*/) const { return 1; }

  /// Normalised maps of up to this many pixels stay float32 even then. A few values may lie close together,
  /// and their norm then magnifies the rounding.
  virtual int exact_map_limit() const { return 0; }
};

}  // namespace impasto
