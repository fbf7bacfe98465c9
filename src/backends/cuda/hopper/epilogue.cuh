// The epilogue warpgroups' work: they read a tile's results from shared memory, apply the epilogue, and store
// them.
#pragma once

#include "backends/cuda/convolution/fp16_epilogue.cuh"
#include "backends/cuda/convolution/fp16x3_split.cuh"
#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/hopper/pipeline.cuh"

namespace impasto::cuda::hopper {

/// The fp16 epilogue of one thread, which has one vector of channels in every second or fourth strip of a
/// tile. It processes `Pixels` pixels at a time.
template <int Pixels>
class Fp16TileEpilogue {
 public:
  __device__ Fp16TileEpilogue(const Arguments& conv, int item, int turn, int warpgroup) : conv_(conv) {
    const Fp16EpilogueArguments& store = conv.store;
    const Tile tile(conv, item, turn, warpgroup);
    const int pixel = warpgroup_thread() >> conv.lane_shift;
    const int vector = warpgroup_thread() - (pixel << conv.lane_shift);
    const int strip = pixel / kStripPixels;
    const int strip_shift = 4 - conv.lane_shift;
    const VectorPlace place(conv.phases, tile.outputs * conv.tile_vectors + vector);
    const int row_step = conv.is_flat ? 0 : conv.phases.rows;
    const int column_step = conv.is_flat ? kStripPixels : 0;
    line_ = {tile.image,
             tile.row * conv.phases.rows + place.row_phase + strip * row_step,
             (tile.column + pixel % kStripPixels) * conv.phases.columns.value + place.column_phase +
                 strip * column_step,
             place.channel,
             row_step << strip_shift,
             column_step << strip_shift};
    const bool exists = tile.image < conv.images && place.row_phase < conv.phases.rows &&
                        line_.row < store.rows && line_.column < store.columns;
    const unsigned room = conv.is_flat ? store.columns - line_.column : store.rows - line_.row;
    line_.count = exists ? min(divide_up(room, line_.row_step + line_.column_step),
                               ((conv.strips - strip - 1) >> strip_shift) + 1U)
                         : 0;
    offset_ = pixel * kResultPixelBytes + (vector ^ pixel % kStripPixels) * kHalf8Bytes;
    prefetch_operands(store, line_);
  }

  __device__ void run(SharedAddress results) {
    using Values = Fp16Vectors<Pixels, kVectorChannels / 2>;
    constexpr int kOtherHalf = kResultPixelBytes / 2;
    const Fp16EpilogueArguments& store = conv_.store;
    const int step = kWarpgroupThreads * kResultPixelBytes >> conv_.lane_shift;
    const auto read = [&](int offset) {
      Values values;
#pragma unroll
      for (int i = 0; i < Pixels; ++i) {
        const uint4 half8 = load_half8(results + offset + (i < line_.count ? i * step : 0));
        values.set(i, {half8.x, half8.y, half8.z, half8.w});
      }
      return values;
    };
#pragma unroll 1
    for (; line_.count > 0; line_.advance(Pixels), offset_ += Pixels * step) {
      auto others = store.is_gated ? read(offset_ ^ kOtherHalf) : Values{};
      read(offset_).apply_and_store(store, line_, others);
    }
  }

 private:
  const Arguments& conv_;
  PixelLine line_;
  int offset_;  ///< The byte offset in the tile's results.
};

/// Returns a byte offset in the fp32 results. They lie as [pixel, output], and the vectors of eight outputs
/// are swizzled by the index of the pixel's pair in its strip.
__device__ inline int fp32_offset(int column, int output) {
  return column * kFp32PixelBytes + (output ^ column / 2 * kVectorChannels) * sizeof(float);
}

/// The fp32 epilogue of one thread, which has four channels of one column of a tile. A gate leaves half as
/// many channels, so two threads then take turns along the column.
class Fp32TileEpilogue {
 public:
  __device__ Fp32TileEpilogue(const Arguments& conv, int item, int turn, int warpgroup) : conv_(conv) {
    const EpilogueArguments& store = conv.fp32_store;
    const Tile tile(conv, item, turn, warpgroup);
    const int column = warpgroup_thread() / (kTileOutputs / kWidth);
    const int place_in_tile = warpgroup_thread() % (kTileOutputs / kWidth) * kWidth;
    const int output = place_in_tile & (conv.tile_vectors * kVectorChannels - 1);
    const int strip = output < place_in_tile ? kRows : 0;
    const VectorPlace place(conv.phases, tile.outputs * conv.tile_vectors + output / kVectorChannels);
    const int top = tile.row * conv.phases.rows + place.row_phase;
    image_ = tile.image;
    patch_ = {top + strip, (tile.column + column) * conv.phases.columns.value + place.column_phase,
              place.channel + output % kVectorChannels};
    const bool exists = tile.image < conv.images && place.row_phase < conv.phases.rows &&
                        patch_.column < store.columns && patch_.channel < store.channels;
    end_row_ = exists ? min(top + conv.strips * conv.phases.rows, store.rows) : 0;
    offset_ = fp32_offset(column, output) + strip * kStripBytes;
    if (place_in_tile == output && output % kVectorChannels == 0) prefetch_operands();
  }

  __device__ void run(SharedAddress results) {
    const EpilogueArguments& store = conv_.fp32_store;
    const bool splits = conv_.split_result.pixels.parts != nullptr;
    const int strips = store.is_gated ? 2 * kRows : kRows;
    float max_abs = 0;
#pragma unroll 1
    for (; patch_.row < end_row_; patch_.row += strips * conv_.phases.rows, offset_ += strips * kStripBytes) {
      float values[kRows * kWidth];
      float others[kRows * kWidth] = {};
      read(results + offset_, values);
      if (store.is_gated) read(results + offset_ + kFp32PixelBytes / 2, others);
      run_fp32_epilogue<kWidth>(store, image_, patch_, values, others);
      if (splits) max_abs = fmaxf(max_abs, split(values));
    }
    if (splits) raise_maximum(conv_.split_result.maximum, max_abs);
  }

 private:
  static constexpr int kWidth = 4;
  static constexpr int kRows = 4;
  static constexpr int kStripBytes = kStripPixels * kFp32PixelBytes;

  __device__ static void read(SharedAddress from, float (&values)[kRows * kWidth]) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const uint4 bits = load_half8(from + row * kStripBytes);
      const unsigned words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[row * kWidth + i] = __uint_as_float(words[i]);
    }
  }

  /// Stores the patch for the next layer, and returns its amax.
  __device__ float split(const float (&values)[kRows * kWidth]) const {
    const EpilogueArguments& store = conv_.fp32_store;
    const SplitResult& to = conv_.split_result;
    float max_abs = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = patch_.row + i * conv_.phases.rows;
      if (row >= store.rows) break;
      const int pixel = (image_ * store.rows + row) * store.columns + patch_.column;
      max_abs = fmaxf(max_abs, store_split<kWidth>(to.pixels, pixel, to.first_channel + patch_.channel,
                                                   values + i * kWidth, 1));
    }
    return max_abs;
  }

  __device__ void prefetch_operands() const {
#pragma unroll 1
    for (int index = 0; index < conv_.store.operand_count; ++index) {
      const UpsampledRef& operand = conv_.fp32_store.operands[index];
      if (operand.row_stride == 0) continue;
      const int bytes = operand.type == DataType::Float16 ? sizeof(__half) : sizeof(float);
#pragma unroll 1
      for (int row = patch_.row; row < end_row_; row += conv_.phases.rows)
        prefetch(operand.data + operand.offset(image_, row, patch_.column, patch_.channel) * bytes);
    }
  }

  const Arguments& conv_;
  int image_;
  OutputPatch patch_;
  int end_row_;
  int offset_;  ///< The byte offset in the tile's results.
};

}  // namespace impasto::cuda::hopper
