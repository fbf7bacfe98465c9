// Copies a tile's input with its halo from a source to shared memory, and resolves borders, upsampling and
// strides on the way.
#pragma once

#include "backends/cuda/tensor_cores/kernel/prologue.cuh"

namespace impasto::cuda {

/// Swizzles a byte offset in a halo's row. A pixel's planes are permuted from column to column, so that one
/// plane of eight adjacent pixels lies in different banks. They must stay within the pixel: `cp.async` is
/// eight times slower for vectors that are adjacent in the source but not in shared memory.
__device__ inline int swizzled(int offset, int plane_shift) {
  return offset ^ (offset >> 3 & ((kHalf8Bytes << plane_shift) - kHalf8Bytes));
}

/// The part of a halo that one thread copies: one plane of one column, in evenly spaced rows.
struct HaloSlice {
  /// The last `unused_rows` of the tile lie below the result, and their input is not loaded.
  __device__ HaloSlice(const TileArguments& conv, const NTile& n_tile, const Halo halo, Position tile,
                       int unused_rows, SharedAddress stage)
      : source(conv.sources[halo.source]) {
    const int slot = warpgroup_thread() >> halo.plane_shift;
    const int first_row = slot * halo.column_reciprocal >> 16;
    const int halo_column = slot - first_row * halo.columns;
    const int plane_mask = (1 << halo.plane_shift) - 1;
    // This is the permutation of `swizzled`.
    const int plane = (warpgroup_thread() ^ halo_column << halo.plane_shift >> 3) & plane_mask;
    const int halo_top = tile.row * conv.row_stride + n_tile.row_origin + halo.row_origin;
    channel = n_tile.first_input + halo.first_channel + plane * kHalf8Width;
    column = (tile.column + halo_column) * conv.column_stride + n_tile.column_origin + halo.column_origin -
             source.first_column;
    top = halo_top + first_row * conv.row_stride;
    row_step = halo.rows_at_once * conv.row_stride;
    const int halo_bottom = halo_top + (halo.rows - unused_rows) * conv.row_stride;
    bottom = first_row < halo.rows_at_once ? halo_bottom : top;
    has_only_inner_rows = halo_top >= 0 && halo_bottom < conv.input_rows + conv.row_stride;
    address = stage + warpgroup_thread() * kHalf8Bytes;
    address_step = halo.bytes_at_once;
  }

  const HaloSource& source;
  int channel;
  int column;  ///< The column and the rows are positions in the input, before the border rule.
  int top, bottom, row_step;
  bool has_only_inner_rows;
  SharedAddress address;  ///< The address of the half8 in the row `top`.
  int address_step;
};

template <class BeforeReading>
__device__ inline void copy_halo(const TileArguments& conv, const HaloSlice& slice,
                                 BeforeReading before_reading) {
  const HaloSource& source = slice.source;
  const int shift = source.upsample_shift;
  const int row_bytes = source.row_bytes;
  const int column = resolve_border(slice.column, source.columns, conv.border);
  const bool exists = column >= 0 && slice.channel < source.channels;
  const std::byte* pixels = source.pixels + image() * source.image_bytes +
                            (exists ? (column >> shift) * source.column_bytes + slice.channel * 2 : 0);
  const auto half8_in = [&](int row) { return advanced(pixels, row >> shift, row_bytes); };

  const int bytes = exists ? min(source.channels - slice.channel, kHalf8Width) * 2 : 0;
  SharedAddress to = slice.address;
  int row = slice.top;
  before_reading();
  if (slice.has_only_inner_rows || conv.border == Border::Constant) {
    constexpr int kBatch = 3;
#pragma unroll 1
    while (row < slice.bottom) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i, row += slice.row_step, to += slice.address_step) {
        copy_half8_if(row < slice.bottom, to, half8_in(row),
                      static_cast<unsigned>(row) < static_cast<unsigned>(conv.input_rows) ? bytes : 0);
      }
    }
    return;
  }
#pragma unroll 1
  for (; row < slice.bottom; row += slice.row_step, to += slice.address_step) {
    copy_half8_if(true, to, half8_in(resolve_border(row, conv.input_rows, conv.border)), bytes);
  }
}

/// Applies `change` to the vectors that this thread itself has copied, which needs no barrier. Zero padding
/// stays zero.
template <class Change>
__device__ inline void change_halo(const TileArguments& conv, const HaloSlice& slice, Change change) {
  const bool keeps_border = conv.border == Border::Constant;
  if (slice.channel >= slice.source.channels ||
      (keeps_border && (slice.column < 0 || slice.column >= slice.source.columns)))
    return;
  const int bottom = keeps_border ? min(slice.bottom, conv.input_rows) : slice.bottom;
  int row = slice.top;
  SharedAddress at = slice.address;
#pragma unroll 1
  for (; keeps_border && row < 0 && row < bottom; row += slice.row_step) at += slice.address_step;

  constexpr int kBatch = 3;
#pragma unroll 1
  for (; row < bottom; row += kBatch * slice.row_step, at += kBatch * slice.address_step) {
    const auto exists = [&](int i) { return row + i * slice.row_step < bottom; };
    uint4 half8s[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      half8s[i] = change(load_half8(exists(i) ? at + i * slice.address_step : at));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (exists(i)) store_half8(at + i * slice.address_step, half8s[i]);
    }
  }
}

__device__ inline void transform_halo(const TileArguments& conv, const HaloSlice& slice,
                                      const Half8ScaleShift& factors) {
  const auto transform_with = [&](auto round) {
    change_halo(conv, slice, [&](uint4 half8) { return factors.apply(half8, round); });
  };
  if (slice.source.negative_slope != 0) return transform_with(RoundLeaky(slice.source));
  transform_with([](float low, float high) { return round_with_relu(low, high); });
}

}  // namespace impasto::cuda
