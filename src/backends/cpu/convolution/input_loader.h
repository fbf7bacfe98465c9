// Loads a convolution's input. It applies concatenation, upsampling, the prologue and padding once per tile.
#pragma once

#include <optional>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/evaluator.h"
#include "backends/cpu/segments.h"

namespace impasto::cpu {

/// A region of an image. A region of the input may extend into the padding.
struct ImageRegion {
  Index image = 0;
  Range rows;
  Range columns;
  int first_channel = 0;
  int channels = 0;

  Extents extents() const { return {rows.count, columns.count, channels}; }
};

/// Returns a region of an image view as [row, column, channel]. The region must lie inside the image.
inline Box box_of(const Dispatch& dispatch, const View& view, const ImageRegion& region) {
  const Index* strides = view.strides.data();
  const Box steps{dispatch.address(view),
                  view.type,
                  {strides[Row] * region.rows.step, strides[Column] * region.columns.step,
                   view.shape[Channel] == 1 ? 1 : strides[Channel]}};
  return steps.shifted(region.image * strides[Batch] + region.rows.first * strides[Row] +
                       region.columns.first * strides[Column] + region.first_channel * strides[Channel]);
}

/// Adds the part of a region that lies inside the image to the prefetcher, if the image is large and its rows
/// are nearly dense.
void add_prefetch_area(const Dispatch& dispatch, const View& view, ImageRegion region,
                       Prefetcher& prefetcher);

class InputLoader {
 public:
  InputLoader(const Microkernels& simd, const std::vector<ConvolutionSource>& sources, Border border);

  /// Returns the region in place, if it lies inside one float32 source that needs no upsampling or prologue.
  std::optional<Box> find(const Dispatch& dispatch, ImageRegion region) const;
  /// Writes the region to `to`, which may have any layout.
  void stage(const Dispatch& dispatch, const ImageRegion& region, const Box& to) const;
  /// Returns the region as channels-last pixels: in place if possible, and otherwise staged in `buffer`.
  ImagePatch<const float> fetch(const Dispatch& dispatch, const ImageRegion& region,
                                ImagePatch<float> buffer) const;

  /// Returns a region of one source through indirection tables, which it writes to `offsets` with an entry
  /// per row and per column. A source that is not channels-last float32 is first staged in `buffer`.
  IndirectPatch index(const Dispatch& dispatch, const ImageRegion& region, Index* offsets,
                      float* buffer) const;
  /// Works as `index` does, but always stages the region, so the result has no prologue left to apply.
  IndirectPatch index_staged(const Dispatch& dispatch, const ImageRegion& region, Index* offsets,
                             float* buffer) const;

  /// Adds all channels of a region to the prefetcher.
  void add_prefetches(const Dispatch& dispatch, const ImageRegion& region, Prefetcher& prefetcher) const;

 private:
  struct Source : ConvolutionSource {
    int first_channel = 0;  ///< The source's first channel in the concatenated input.
    /// The prologue, whose inputs are the image and then the scale and the shift, where present.
    Bytecode prologue;
  };

  const Source& source_of(int channel) const;
  void stage(const Dispatch& dispatch, const Source& source, const ImageRegion& region, const Box& to) const;
  void load(const Dispatch& dispatch, const Source& source, const ImageRegion& stored, const Box& to) const;

  const Microkernels& simd_;
  std::vector<Source> sources_;
  Border border_;
};

/// Returns the size, in floats, of the tables of an `IndirectPatch`.
constexpr Index offset_floats(Index rows, Index columns) {
  return (rows + columns) * Index{sizeof(Index) / sizeof(float)};
}

/// Returns whether `InputLoader::index` reads the source without staging it.
bool is_indexable(const ConvolutionSource& source);

/// Returns whether kernels that need channels-last pixels can read interior tiles in place.
bool is_read_in_place(const Convolution& conv);

/// Returns the pixel stride of a staged patch, in floats. It pads multiples of 256, which would cause
/// conflict misses in the cache.
constexpr Index staged_stride(Index channels) {
  return channels % 256 == 0 ? channels + 2 * kLineFloats : channels;
}

}  // namespace impasto::cpu
