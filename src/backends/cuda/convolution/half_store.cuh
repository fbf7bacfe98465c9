// The way from a thread's sums, as pairs of halves, through a `HalfStore` to memory.
#pragma once

#include "backends/cuda/convolution/half_store.h"
#include "backends/cuda/device/half_chain.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// One vector of channels in each of `count` pixels that are evenly spaced.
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

/// The first `Pixels` of a line, with `Pairs` pairs of channels each.
template <int Pixels, int Pairs>
class HalfVectors {
 public:
  using Words = Vector<unsigned, Pairs>;

  __device__ void set(int pixel, const Words& words) {
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) pairs_[pixel][pair] = as_pair(words.at[pair]);
  }

  __device__ Words words_of(int pixel) const {
    Words words;
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) words.at[pair] = bits_of(pairs_[pixel][pair]);
    return words;
  }

  /// For a chain without operands. `others` are as for `finish`.
  __device__ void activate(const Links<float>& chain, HalfVectors& others) {
    run_half_chain(chain, pairs_, others.pairs_, [&](int /*input*/, __half2(&operands)[Pixels][Pairs]) {
      for_each_pair<Pixels, Pairs>([&](int pixel, int pair) { operands[pixel][pair] = {}; });
    });
  }

  /// The values of pixels and channels that do not exist are finite. `others` are a gate's second factors, or
  /// anything.
  __device__ void finish(const HalfStore& store, const PixelLine& line, HalfVectors& others) {
    watch_all(store);
    if (store.epilogue.count > 0) {
      run_half_chain(store.epilogue, pairs_, others.pairs_,
                     [&](int input, __half2(&operands)[Pixels][Pairs]) {
                       load(store.operands[input - 1], line, operands);
                     });
      // An operand's last vector may end in anything.
      if (store.channels - line.channel < 2 * Pairs) clear_from(store.channels - line.channel);
      watch_all(store);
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
  /// Zero times a value is NaN unless that is finite.
  __device__ void watch_all(const HalfStore& store) const {
    const __half2 zero = HalfMath::both(0);
    __half2 witnesses[] = {zero, zero};
    for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
      witnesses[pair % 2] = __hfma2(pairs_[pixel][pair], zero, witnesses[pair % 2]);
    });
    if (!__hbeq2(witnesses[0], witnesses[1])) store.overflow.raise();
  }

  __device__ void clear_from(int channel) {
    for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
      const unsigned kept = channel > 2 * pair + 1 ? ~0U : channel > 2 * pair ? 0xFFFFU : 0;
      pairs_[pixel][pair] = as_pair(bits_of(pairs_[pixel][pair]) & kept);
    });
  }

  /// Stores fewer `channels` than a vector has, in pieces of four, two and one.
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

  /// All loads are in flight before the first is used. Pixels past the line's end repeat the first.
  __device__ static void load(const VectorImage& image, const PixelLine& line,
                              __half2 (&pairs)[Pixels][Pairs]) {
    const int first = line.first(image);
    const int step = line.step(image);
    const auto offset = [&](int pixel) { return pixel < line.count ? first + pixel * step : first; };
    if (image.type == DataType::Float16 && !image.repeats_channel) {
#pragma unroll
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        const Words words = *reinterpret_cast<const Words*>(element<__half>(image.data, offset(pixel)));
#pragma unroll
        for (int pair = 0; pair < Pairs; ++pair) pairs[pixel][pair] = as_pair(words.at[pair]);
      }
    } else if (image.repeats_channel) {
      with_real_type(image.type, [&](auto zero) {
        for_each_pair<Pixels, Pairs>([&](int pixel, int pair) {
          pairs[pixel][pair] = HalfMath::both(load_as<float, decltype(zero)>(image.data, offset(pixel)));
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

/// Brings a line's part of the fp16 operands into the second-level cache.
__device__ inline void prefetch_operands(const HalfStore& store, const PixelLine& line) {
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
