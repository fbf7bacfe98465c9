#pragma once

#include "graph/primitives.h"
#include "impasto/precision.h"

namespace impasto {

/// The queries that the passes make of the back end that they optimise a program for.
class Target {
 public:
  virtual ~Target() = default;

  /// Whether the back end supports this fused primitive, and runs it faster than the unfused steps. Every
  /// back end must run the primitives that lowering emits.
  virtual bool accepts(const Primitive& fused, Precision precision) const = 0;

  /// Whether this convolution, whose sources are all upsampled, is faster in polyphase form, with fewer taps.
  virtual bool prefers_phases(const Convolution& conv, Precision precision) const = 0;

  /// Images of at most this many channels are stored planar (NCHW), and all others channels-last (NHWC).
  virtual int planar_channel_limit() const { return 0; }

  /// Whether activations are stored as float16.
  virtual bool stores_fp16(Precision /*precision*/) const { return false; }

  /// Returns the preferred alignment of a channels-last pixel, in elements.
  virtual int pixel_alignment(Precision /*precision*/) const { return 1; }

  /// Returns the float32 shape of a `SourceCache` for all sources of this convolution, if it would use one.
  virtual std::optional<Shape> source_cache_shape(const Convolution& /*conv*/,
                                                  Precision /*precision*/) const {
    return {};
  }

  /// Feature maps of up to this many pixels that feed an instance norm stay float32 even if `stores_fp16`. So
  /// few values may have a tiny variance, and the norm then magnifies their rounding errors.
  virtual int fp32_norm_pixel_limit() const { return 0; }
};

}  // namespace impasto
