// The way of a tile's results from shared memory through the epilogue to their places.
#pragma once

#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/convolution/half_store.cuh"
#include "backends/cuda/hopper/pipeline.cuh"

namespace impasto::cuda::hopper {

/// A thread's share of a tile's results: one vector of channels, in every second or fourth strip. It
/// takes `Pixels` of them at a time.
template <int Pixels>
class HalfTileStore {
 public:
  __device__ HalfTileStore(const Arguments& conv, int item, int turn, int warpgroup) : conv_(conv) {
    const HalfStore& store = conv.store;
    const Tile tile(conv, item, turn, warpgroup);
    const int pixel = team_thread() >> conv.lane_shift;
    const int vector = team_thread() - (pixel << conv.lane_shift);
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
    offset_ = pixel * kResultPixelBytes + (vector ^ pixel % kStripPixels) * kOctetBytes;
    prefetch_operands(store, line_);
  }

  __device__ void run(SharedAddress results) {
    using Values = HalfVectors<Pixels, kVectorChannels / 2>;
    constexpr int kOtherHalf = kResultPixelBytes / 2;
    const HalfStore& store = conv_.store;
    const int step = kWarpgroupThreads * kResultPixelBytes >> conv_.lane_shift;
    const auto read = [&](int offset) {
      Values values;
#pragma unroll
      for (int i = 0; i < Pixels; ++i) {
        const uint4 octet = load_octet(results + offset + (i < line_.count ? i * step : 0));
        values.set(i, {octet.x, octet.y, octet.z, octet.w});
      }
      return values;
    };
#pragma unroll 1
    for (; line_.count > 0; line_.advance(Pixels), offset_ += Pixels * step) {
      auto others = store.is_gated ? read(offset_ ^ kOtherHalf) : Values{};
      read(offset_).finish(store, line_, others);
    }
  }

 private:
  const Arguments& conv_;
  PixelLine line_;
  int offset_;  ///< In the results.
};

/// Float results lie as [pixel, output], with the vectors of eight outputs swizzled by the pixel's pair in
/// its strip.
__device__ inline int float_offset(int column, int output) {
  return column * kFloatPixelBytes + (output ^ column / 2 * kVectorChannels) * sizeof(float);
}

/// A thread's share of a tile's float results: four channels of one column.
class FloatTileStore {
 public:
  __device__ FloatTileStore(const Arguments& conv, int item, int turn, int warpgroup) : conv_(conv) {
    const Tile tile(conv, item, turn, warpgroup);
    const int column = team_thread() / (kTileOutputs / kWidth);
    const int output = team_thread() % (kTileOutputs / kWidth) * kWidth;
    const VectorPlace place(conv.phases, tile.outputs * kTileVectors + output / kVectorChannels);
    image_ = tile.image;
    patch_ = {tile.row * conv.phases.rows + place.row_phase,
              (tile.column + column) * conv.phases.columns.value + place.column_phase,
              place.channel + output % kVectorChannels};
    const StoreArguments& store = conv.float_store;
    const bool exists = tile.image < conv.images && place.row_phase < conv.phases.rows &&
                        patch_.column < store.columns && patch_.channel < store.channels;
    end_row_ = exists ? min(patch_.row + conv.strips * conv.phases.rows, store.rows) : 0;
    offset_ = float_offset(column, output);
    if (output % kVectorChannels == 0) prefetch_operands();
  }

  __device__ void run(SharedAddress results) {
    constexpr int kRows = 4;
    constexpr int kStripBytes = kStripPixels * kFloatPixelBytes;
#pragma unroll 1
    for (; patch_.row < end_row_; patch_.row += kRows * conv_.phases.rows, offset_ += kRows * kStripBytes) {
      float values[kRows * kWidth];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const uint4 bits = load_octet(results + offset_ + row * kStripBytes);
        const unsigned words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[row * kWidth + i] = __uint_as_float(words[i]);
      }
      finish_values<kWidth>(conv_.float_store, image_, patch_, values);
    }
  }

 private:
  static constexpr int kWidth = 4;

  __device__ void prefetch_operands() const {
#pragma unroll 1
    for (int index = 0; index < conv_.store.operand_count; ++index) {
      const UpsampledRef& operand = conv_.float_store.operands[index];
      if (operand.row_stride == 0) continue;
      const int bytes = operand.type == DataType::Float16 ? sizeof(__half) : sizeof(float);
#pragma unroll 1
      for (int row = patch_.row; row < end_row_; row += conv_.phases.rows)
        prefetch(operand.data + operand.offset(image_, row, patch_.column, patch_.channel) * bytes);
    }
  }

  const Arguments& conv_;
  int image_;
  Patch patch_;
  int end_row_;
  int offset_;  ///< In the results.
};

}  // namespace impasto::cuda::hopper
