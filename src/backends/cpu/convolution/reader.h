// The input side of a convolution: concatenation, upsampling, the prologue and the border, applied once a
// tile.
#pragma once

#include <optional>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/evaluator.h"
#include "backends/cpu/segments.h"

namespace impasto::cpu {

/// Part of an image. In the input it may reach past the border.
struct Region {
  Index image = 0;
  Range rows;
  Range columns;
  int first_channel = 0;
  int channels = 0;

  Extents extents() const { return {rows.count, columns.count, channels}; }
};

/// A region of an image view, as [row, column, channel]. It lies inside the image.
inline Box box_of(const Dispatch& dispatch, const View& view, const Region& region) {
  const Index* strides = view.strides.data();
  const Box steps{dispatch.address(view),
                  view.type,
                  {strides[Row] * region.rows.step, strides[Column] * region.columns.step,
                   view.shape[Channel] == 1 ? 1 : strides[Channel]}};
  return steps.shifted(region.image * strides[Batch] + region.rows.first * strides[Row] +
                       region.columns.first * strides[Column] + region.first_channel * strides[Channel]);
}

/// Adds the part of a region that lies inside an image, if the image is large and its rows have few gaps.
void add_area(const Dispatch& dispatch, const View& view, Region region, Lookahead& lookahead);

class Reader {
 public:
  Reader(const Routines& simd, const std::vector<ConvolutionSource>& sources, Border border);

  /// The region where it lies, if it is there as float32 and needs no work.
  std::optional<Box> find(const Dispatch& dispatch, Region region) const;
  /// Writes the region to `to`, which may have any layout.
  void stage(const Dispatch& dispatch, const Region& region, const Box& to) const;
  /// The region as pixels of consecutive channels: where it lies, or else staged in `buffer`.
  Patch<const float> fetch(const Dispatch& dispatch, const Region& region, Patch<float> buffer) const;

  /// A region within one source, through tables that are written to `offsets`: one for each row and column.
  /// A source that is not float32 in pixels of consecutive channels is first staged in `buffer`.
  IndexedPatch index(const Dispatch& dispatch, const Region& region, Index* offsets, float* buffer) const;
  /// Likewise, but always staged, which leaves no prologue to apply.
  IndexedPatch index_staged(const Dispatch& dispatch, const Region& region, Index* offsets,
                            float* buffer) const;

  /// Adds all channels of a region.
  void look_ahead(const Dispatch& dispatch, const Region& region, Lookahead& lookahead) const;

 private:
  struct Source : ConvolutionSource {
    int first_channel = 0;  ///< In the joined input.
    Bytecode prologue;  ///< Its inputs are the image, and then those of the scale and shift that are there.
  };

  const Source& source_of(int channel) const;
  void stage(const Dispatch& dispatch, const Source& source, const Region& region, const Box& to) const;
  void load(const Dispatch& dispatch, const Source& source, const Region& stored, const Box& to) const;

  const Routines& simd_;
  std::vector<Source> sources_;
  Border border_;
};

/// The space that the tables of an `IndexedPatch` take.
constexpr Index offset_floats(Index rows, Index columns) {
  return (rows + columns) * Index{sizeof(Index) / sizeof(float)};
}

/// Whether `Reader::index` needs no buffer.
bool is_indexable(const ConvolutionSource& source);

/// Whether tiles inside the image are read where they lie, by kernels that want pixels of consecutive
/// channels.
bool is_read_in_place(const Convolution& conv);

/// The floats from one staged pixel to the next. A large power of two would crowd a few sets of the cache.
constexpr Index staged_stride(Index channels) {
  return channels % 256 == 0 ? channels + 2 * kLineFloats : channels;
}

}  // namespace impasto::cpu
