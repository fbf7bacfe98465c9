// From the sources to a halo in shared memory. Borders, upsampling and strides end here.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/sums.cuh"

namespace impasto::cuda {

/// Out of line, since its divisions are rarely needed.
__device__ __noinline__ inline int resolve_far(int position, int extent, Border border) {
  return resolve_border(position, extent, border);
}

/// Negative in a constant border.
__device__ inline int resolve(int position, int extent, Border border) {
  if (position >= 0 && position < extent) return position;
  if (border == Border::Constant) return -1;
  if (border == Border::Edge) return position < 0 ? 0 : extent - 1;
  const int mirrored = position < 0 ? -position : 2 * (extent - 1) - position;
  if (border == Border::Reflect && mirrored >= 0 && mirrored < extent) return mirrored;
  return resolve_far(position, extent, border);
}

/// One thread's octets of a halo: a plane, and every so many slots of it.
struct HaloShare {
  /// `unused_rows` of the tile lie below the result, and what they would read is not loaded.
  __device__ HaloShare(const TileArguments& conv, const Slab& slab, const Halo& halo, Position tile,
                       int unused_rows, SharedAddress stage)
      : source(conv.load.sources[halo.source]),
        top(tile.row * conv.row_stride + slab.row_origin + halo.row_origin),
        left(tile.column * conv.column_stride + slab.column_origin + halo.column_origin),
        columns(halo.columns),
        column_reciprocal(halo.column_reciprocal),
        first_slot(team_thread() >> halo.plane_shift),
        slot_step(kTeamThreads >> halo.plane_shift),
        slots((halo.rows - unused_rows) * halo.columns) {
    const int plane = team_thread() & ((1 << halo.plane_shift) - 1);
    channel = slab.first_input + halo.first_channel + plane * kOctet;
    plane_address = stage + plane * halo.plane_bytes;
    is_inside = top >= 0 && top + (halo.rows - unused_rows - 1) * conv.row_stride < conv.load.rows &&
                left >= 0 &&
                left + (columns - 1) * conv.column_stride + halo.pair_distance < conv.load.columns;
  }

  /// The input position of a slot, before the border rule.
  __device__ Position position(const TileArguments& conv, int slot) const {
    const int row = slot * column_reciprocal >> 16;
    return {top + row * conv.row_stride, left + (slot - row * columns) * conv.column_stride};
  }

  __device__ SharedAddress address(int slot) const { return plane_address + slot * kOctetBytes; }

  const SourceRef& source;
  int top, left, columns, column_reciprocal;
  int first_slot, slot_step, slots;
  int channel;
  SharedAddress plane_address;
  bool is_inside;
};

__device__ inline Position resolve(const LoadArguments& load, Position at) {
  return {resolve(at.row, load.rows, load.border), resolve(at.column, load.columns, load.border)};
}

/// Whether the halo's octets lie in memory as they are, so that they can be copied in the background.
__device__ inline bool can_copy(const SourceRef& source, const Halo& halo) {
  return source.is_vectorized && source.type == DataType::Float16 && halo.pair_distance == 0;
}

__device__ inline void copy_halo(const TileArguments& conv, const HaloShare& share) {
  const SourceRef& source = share.source;
  const bool has_channels = share.channel < source.channels;
  const auto* pixels = reinterpret_cast<const __half*>(source.data) + image() * source.batch_stride +
                       (has_channels ? share.channel : 0);
  const int row_stride = source.row_stride;
  const int column_stride = source.column_stride;
  const int shift = source.upsample_shift;
  const auto copy = [&](int slot, Position at, bool exists) {
    const __half* from =
        pixels + std::int64_t{at.row >> shift} * row_stride + (at.column >> shift) * column_stride;
    copy_octet(share.address(slot), reinterpret_cast<const std::byte*>(from), exists);
  };

  if (share.is_inside) {
#pragma unroll 2
    for (int slot = share.first_slot; slot < share.slots; slot += share.slot_step)
      copy(slot, share.position(conv, slot), has_channels);
    return;
  }
#pragma unroll 1
  for (int slot = share.first_slot; slot < share.slots; slot += share.slot_step) {
    const Position at = resolve(conv.load, share.position(conv, slot));
    copy(slot, {max(at.row, 0), max(at.column, 0)}, has_channels && (at.row | at.column) >= 0);
  }
}

/// A source's scale, shift and activation, for the channels of an octet.
struct OctetTransform {
  /// The octet's channels start again after `period`.
  __device__ OctetTransform(const SourceRef& source, int first_channel, int period)
      : negative_slope(source.negative_slope) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      const int channel = min(first_channel + (i & (period - 1)), source.channels - 1);
      scale[i] = source.scale.at(image(), channel, 1);
      shift[i] = source.shift.at(image(), channel, 0);
    }
  }

  __device__ float operator()(int i, float value) const {
    return leaky(value * scale[i] + shift[i], negative_slope);
  }

  __device__ uint4 operator()(uint4 octet) const {
    auto* pairs = reinterpret_cast<__half2*>(&octet);
    const __half2 zero = __float2half2_rn(0);
#pragma unroll
    for (int i = 0; i < kOctet; i += 2) {
      const float2 pair = __half22float2(pairs[i / 2]);
      const __half2 moved =
          __floats2half2_rn(pair.x * scale[i] + shift[i], pair.y * scale[i + 1] + shift[i + 1]);
      pairs[i / 2] =
          __hfma2(__hmin2(moved, zero), __float2half2_rn(negative_slope), __hmax2_nan(moved, zero));
    }
    return octet;
  }

  float scale[kOctet];
  float shift[kOctet];
  float negative_slope;
};

/// Changes the octets that this thread itself has copied, which needs no barrier. A border of zeros stays
/// zero.
__device__ inline void transform_halo(const TileArguments& conv, const HaloShare& share,
                                      const OctetTransform& transform) {
  if (share.channel >= share.source.channels) return;
  const auto change = [&](int slot) {
    store_octet(share.address(slot), transform(load_octet(share.address(slot))));
  };
  if (share.is_inside || conv.load.border != Border::Constant) {
#pragma unroll 2
    for (int slot = share.first_slot; slot < share.slots; slot += share.slot_step) change(slot);
    return;
  }
#pragma unroll 1
  for (int slot = share.first_slot; slot < share.slots; slot += share.slot_step) {
    const Position at = share.position(conv, slot);
    if (at.row >= 0 && at.row < conv.load.rows && at.column >= 0 && at.column < conv.load.columns)
      change(slot);
  }
}

/// The elements of an octet, on their way from any layout.
template <class Stored>
struct GatheredOctet {
  static constexpr int kHalf = kOctet / 2;

  __device__ void load(const TileArguments& conv, const HaloShare& share, int slot, int pair_distance) {
    const SourceRef& source = share.source;
    const Position first = share.position(conv, slot);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Position at{first.row, first.column + half * pair_distance};
      if (!share.is_inside) at = resolve(conv.load, at);
      const int channel = share.channel + (pair_distance == 0 ? half * kHalf : 0);
      present[half] = slot < share.slots && (at.row | at.column) >= 0 ? source.channels - channel : 0;
      const auto* from =
          reinterpret_cast<const Stored*>(source.data) + source.offset(image(), at.row, at.column, channel);
#pragma unroll
      for (int i = 0; i < kHalf; ++i)
        elements[half * kHalf + i] = i < present[half] ? from[i * source.channel_stride] : Stored{};
    }
  }

  __device__ uint4 finish(const OctetTransform& transform) const {
    Vector<__half, kOctet> octet;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      octet.at[i] = __float2half(
          i % kHalf < present[i / kHalf] ? transform(i, device_convert<float>(elements[i])) : 0.0F);
    }
    return reinterpret_cast<const uint4&>(octet);
  }

  Stored elements[kOctet];
  int present[2];  ///< How many elements of each half exist.
};

/// Loads, transforms and stores a halo at once. Several octets are in flight, since the thread has to wait.
__device__ inline void gather_halo(const TileArguments& conv, const HaloShare& share, int pair_distance) {
  constexpr int kInFlight = 2;
  const OctetTransform transform(share.source, share.channel, pair_distance == 0 ? kOctet : kOctet / 2);
  with_pixel_type(share.source.type, [&](auto zero) {
#pragma unroll 1
    for (int first = share.first_slot; first < share.slots; first += kInFlight * share.slot_step) {
      GatheredOctet<decltype(zero)> octets[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        octets[i].load(conv, share, first + i * share.slot_step, pair_distance);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int slot = first + i * share.slot_step;
        if (slot < share.slots) store_octet(share.address(slot), octets[i].finish(transform));
      }
    }
  });
}

}  // namespace impasto::cuda
