// The device side of the fp16 epilogue, which takes a thread's results as `__half2` values to global memory.
#pragma once

#include "backends/cuda/convolution/fp16_epilogue.h"
#include "backends/cuda/device/fp16_interpreter.cuh"
#include "backends/cuda/device/l2_policy.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// One vector of channels in each of `count` evenly spaced pixels.
struct PixelLine {
  __device__ int first(const VectorImage& of) const {
    return of.offset(image, row, column) + (of.repeats_channel ? 0 : channel);
  }
  __device__ int step(const VectorImage& of) const { return of.offset(0, row_step, column_step); }

  __device__ void advance(int pixels) {
    row += pixels * row_step;
    column += pixels * column_step;
    count -= pixels;
  }

  int image, row, column, channel;
  int row_step, column_step;
  int count;
};

/// The values of the first `Pixels` pixels of a `PixelLine`, with `Pairs` `__half2` values each.
template <int Pixels, int Pairs>
class Fp16Vectors {
 public:
  using Words = Vector<unsigned, Pairs>;

  /// `words` is a copy, so that one that comes from memory is loaded by a single instruction.
  __device__ void set(int pixel, const Words words) {
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) pairs_[pixel][pair] = as_pair(words.at[pair]);
  }

  __device__ Words words_of(int pixel) const {
    Words words;
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) words.at[pair] = bits_of(pairs_[pixel][pair]);
    return words;
  }

  /// Sets the channels from `channel` on to zero.
  __device__ void clear_from(int channel) {
    for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
      const unsigned kept = channel > 2 * pair + 1 ? ~0U : channel > 2 * pair ? 0xFFFFU : 0;
      pairs_[pixel][pair] = as_pair(bits_of(pairs_[pixel][pair]) & kept);
    });
  }

  /// Runs bytecode that has no memory operands. `others` holds a gate's second factors, and is otherwise
  /// scratch.
  __device__ void activate(const DeviceBytecode<float>& bytecode, Fp16Vectors& others) {
    run_fp16_bytecode(bytecode, pairs_, others.pairs_, [&](int /*input*/, __half2(&operands)[Pixels][Pairs]) {
      for_each_pair<Pixels, Pairs>([&](int pixel, int pair) { operands[pixel][pair] = {}; });
    });
  }

  /// Applies the epilogue and stores the result. The values of pixels and channels outside the result must be
  /// finite. `others` holds a gate's second factors, and is otherwise scratch.
  __device__ void apply_and_store(const Fp16EpilogueArguments& store, const PixelLine& line,
                                  Fp16Vectors& others) {
    watch_for_overflow(store);
    if (store.epilogue.count > 0) {
      run_fp16_bytecode(store.epilogue, pairs_, others.pairs_,
                        [&](int input, __half2(&operands)[Pixels][Pairs]) {
                          load(store.operands[input - 1], line, operands);
                        });
      // The padding in an operand's last vector may hold any bits.
      if (store.channels - line.channel < 2 * Pairs) clear_from(store.channels - line.channel);
      watch_for_overflow(store);
    }
    const int first = store.output.offset(line.image, line.row, line.column) + line.channel;
    const int step = line.step(store.output);
    const auto store_each = [&](auto store_one) {
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        if (pixel < line.count)
          store_one(element<__half>(store.output.data, first + pixel * step), words_of(pixel));
      }
    };
    const int channels = store.stored_channels - line.channel;
    if (channels >= 2 * Pairs)
      return store_each([](__half* to, const Words& words) { store_words(to, words); });
    store_each([&](__half* to, const Words& words) { store_first(to, words, channels); });
  }

 private:
  /// Raises the overflow flag if any value is not finite, in which case zero times the value is NaN.
  __device__ void watch_for_overflow(const Fp16EpilogueArguments& store) const {
    const __half2 zero = Fp16Math::broadcast(0);
    __half2 witnesses[] = {zero, zero};
    for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
      witnesses[pair % 2] = __hfma2(pairs_[pixel][pair], zero, witnesses[pair % 2]);
    });
    if (!__hbeq2(witnesses[0], witnesses[1])) store.overflow.raise();
  }

  /// Stores a partial vector of `channels` channels, in pieces of four, two and one.
  __device__ static void store_first(__half* to, Words words, int channels) {
    if constexpr (Pairs == 4) {
      if ((channels & 4) != 0) {
        store_words<2>(to, {words.at[0], words.at[1]});
        words = {words.at[2], words.at[3]};
      }
    }
    if ((channels & 2) != 0) store_words<1>(to + (channels & 4), {words.at[0]});
    if ((channels & 1) != 0)
      to[channels - 1] = __low2half(as_pair((channels & 2) != 0 ? words.at[1] : words.at[0]));
  }

  /// Loads an operand, with all loads in flight before the first is used. Pixels past the line's end repeat
  /// the first.
  __device__ static void load(const VectorImage& image, const PixelLine& line,
                              __half2 (&pairs)[Pixels][Pairs]) {
    const int first = line.first(image);
    const int step = line.step(image);
    const auto offset = [&](int pixel) { return pixel < line.count ? first + pixel * step : first; };
    if (image.type == DataType::Float16 && !image.repeats_channel) {
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        const Words words = load_words_once<Pairs>(element<__half>(image.data, offset(pixel)));
#pragma unroll
        for (int pair = 0; pair < Pairs; ++pair) pairs[pixel][pair] = as_pair(words.at[pair]);
      }
    } else if (image.repeats_channel) {
      with_float_type(image.type, [&](auto zero) {
        for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
          pairs[pixel][pair] = Fp16Math::broadcast(load_as<float, decltype(zero)>(image.data, offset(pixel)));
        });
      });
    } else {
      float values[2 * Pairs];
      load_vector<2 * Pairs>(reinterpret_cast<const float*>(image.data) + first, values);
      for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
        pairs[pixel][pair] = __floats2half2_rn(values[2 * pair], values[2 * pair + 1]);
      });
    }
  }

  __half2 pairs_[Pixels][Pairs] = {};
};

/// Prefetches a line's part of the fp16 operands into the L2 cache.
__device__ inline void prefetch_operands(const Fp16EpilogueArguments& store, const PixelLine& line) {
#pragma unroll 1
  for (int index = 0; index < store.operand_count; ++index) {
    const VectorImage& operand = store.operands[index];
    const int step = line.step(operand);
    if (step == 0 || operand.type != DataType::Float16) continue;
    const __half* from = reinterpret_cast<const __half*>(operand.data) + line.first(operand);
#pragma unroll 4
    for (int pixel = 0; pixel < line.count; ++pixel, from += step) prefetch(from);
  }
}

}  // namespace impasto::cuda
