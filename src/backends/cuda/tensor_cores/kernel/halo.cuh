// From a source to a halo in shared memory. Borders, upsampling and strides end here.
#pragma once

#include "backends/cuda/tensor_cores/kernel/factors.cuh"

namespace impasto::cuda {

/// Where an octet of a halo's row really lies. A pixel's planes change places from column to column, so that
/// one plane of eight neighbouring pixels lies in different banks. They must stay together: the copies are
/// eight times slower for octets that are neighbours in the source and not here.
__device__ inline int swizzled(int offset, int plane_shift) {
  return offset ^ (offset >> 3 & ((kOctetBytes << plane_shift) - kOctetBytes));
}

/// One thread's octets of a halo: one plane of one column, in every so many rows.
struct HaloShare {
  /// `unused_rows` of the tile lie below the result, and what they would read is not loaded.
  __device__ HaloShare(const TileArguments& conv, const Slab& slab, const Halo halo, Position tile,
                       int unused_rows, SharedAddress stage)
      : source(conv.sources[halo.source]) {
    const int slot = team_thread() >> halo.plane_shift;
    const int first_row = slot * halo.column_reciprocal >> 16;
    const int halo_column = slot - first_row * halo.columns;
    const int plane_mask = (1 << halo.plane_shift) - 1;
    const int plane = (team_thread() ^ halo_column << halo.plane_shift >> 3) & plane_mask;  // As `swizzled`.
    const int halo_top = tile.row * conv.row_stride + slab.row_origin + halo.row_origin;
    channel = slab.first_input + halo.first_channel + plane * kOctet;
    column = (tile.column + halo_column) * conv.column_stride + slab.column_origin + halo.column_origin -
             source.first_column;
    top = halo_top + first_row * conv.row_stride;
    row_step = halo.rows_at_once * conv.row_stride;
    const int halo_bottom = halo_top + (halo.rows - unused_rows) * conv.row_stride;
    bottom = first_row < halo.rows_at_once ? halo_bottom : top;
    has_only_inner_rows = halo_top >= 0 && halo_bottom < conv.input_rows + conv.row_stride;
    address = stage + team_thread() * kOctetBytes;
    address_step = halo.bytes_at_once;
  }

  const HaloSource& source;
  int channel;
  int column;  ///< This and the rows are positions in the input, before the border rule.
  int top, bottom, row_step;
  bool has_only_inner_rows;
  SharedAddress address;  ///< Of the octet at `top`.
  int address_step;
};

template <class BeforeReading>
__device__ inline void copy_halo(const TileArguments& conv, const HaloShare& share,
                                 BeforeReading before_reading) {
  const HaloSource& source = share.source;
  const int shift = source.upsample_shift;
  const int row_bytes = source.row_bytes;
  const int column = resolve_border(share.column, source.columns, conv.border);
  const bool exists = column >= 0 && share.channel < source.channels;
  const std::byte* pixels = source.pixels + image() * source.image_bytes +
                            (exists ? (column >> shift) * source.column_bytes + share.channel * 2 : 0);
  const auto octet_in = [&](int row) { return advanced(pixels, row >> shift, row_bytes); };

  const int bytes = exists ? min(source.channels - share.channel, kOctet) * 2 : 0;
  SharedAddress to = share.address;
  int row = share.top;
  before_reading();
  if (share.has_only_inner_rows || conv.border == Border::Constant) {
    constexpr int kBatch = 3;
#pragma unroll 1
    while (row < share.bottom) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i, row += share.row_step, to += share.address_step) {
        copy_octet_if(row < share.bottom, to, octet_in(row),
                      static_cast<unsigned>(row) < static_cast<unsigned>(conv.input_rows) ? bytes : 0);
      }
    }
    return;
  }
#pragma unroll 1
  for (; row < share.bottom; row += share.row_step, to += share.address_step) {
    copy_octet_if(true, to, octet_in(resolve_border(row, conv.input_rows, conv.border)), bytes);
  }
}

/// Changes the octets that this thread itself has copied, which needs no barrier. A border of zeros stays.
template <class Change>
__device__ inline void change_halo(const TileArguments& conv, const HaloShare& share, Change change) {
  const bool keeps_border = conv.border == Border::Constant;
  if (share.channel >= share.source.channels ||
      (keeps_border && (share.column < 0 || share.column >= share.source.columns)))
    return;
  const int bottom = keeps_border ? min(share.bottom, conv.input_rows) : share.bottom;
  int row = share.top;
  SharedAddress at = share.address;
#pragma unroll 1
  for (; keeps_border && row < 0 && row < bottom; row += share.row_step) at += share.address_step;

  constexpr int kBatch = 3;
#pragma unroll 1
  for (; row < bottom; row += kBatch * share.row_step, at += kBatch * share.address_step) {
    const auto exists = [&](int i) { return row + i * share.row_step < bottom; };
    uint4 octets[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      octets[i] = change(load_octet(exists(i) ? at + i * share.address_step : at));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (exists(i)) store_octet(at + i * share.address_step, octets[i]);
    }
  }
}

__device__ inline void transform_halo(const TileArguments& conv, const HaloShare& share,
                                      const OctetFactors& factors) {
  const auto transform_with = [&](auto round) {
    change_halo(conv, share, [&](uint4 octet) { return factors.apply(octet, round); });
  };
  if (share.source.negative_slope != 0) return transform_with(RoundLeaky(share.source));
  transform_with([](float low, float high) { return round_and_rectify(low, high); });
}

}  // namespace impasto::cuda
