// Bit-exact copies and transposes for elements of 1 to 8 bytes. The fast paths for floats are in
// movement.cpp.
#include <hwy/cache_control.h>

#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/raw_copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

/// Copies a strided line. The compiler turns each loop with a constant step into vector loads and shuffles.
template <class Word>
void copy_line(const std::byte* from, Index from_step, std::byte* to, Index count) {
  const auto copy = [&](auto step) HWY_ATTR {
    for (Index i = 0; i < count; ++i) {
      Word word;
      std::memcpy(&word, from + i * step * Index{sizeof(Word)}, sizeof(Word));
      std::memcpy(to + i * sizeof(Word), &word, sizeof(Word));
    }
  };
  switch (from_step) {
    case -1: return copy(std::integral_constant<Index, -1>());
    case 0: return copy(std::integral_constant<Index, 0>());
    case 1: return void(std::memcpy(to, from, count * sizeof(Word)));
    case 2: return copy(std::integral_constant<Index, 2>());
    default: return copy(from_step);
  }
}

/// Transposes one vector of columns, each of which is 16 bytes long.
template <class Tag, class Word>
HWY_INLINE void transpose_strip(Tag tag, Rows<const Word> from, Rows<Word> to) {
  constexpr int kSide = 16 / sizeof(Word);
  hn::Vec<Tag> lines[kSide];
  IMPASTO_UNROLL
  for (int i = 0; i < kSide; ++i) lines[i] = load_128bit_blocks<Tag>(from[i], kSide * from.stride);
  transpose_squares(tag, lines);
  IMPASTO_UNROLL
  for (int i = 0; i < kSide; ++i) hn::StoreU(lines[i], tag, to[i]);
}

/// Calls `visit` with the starts of pieces that cover `count >= size` positions. The last piece may overlap.
template <class Visit>
HWY_INLINE void cover(Index count, Index size, const Visit& visit) {
  for (Index next = 0; next < count; next += size) visit(std::min(next, count - size));
}

/// Deinterleaves pixels of two to four channels into planes.
template <class Word>
void split_channels(const Word* pixels, Rows<Word> planes, Index channels, Index count) {
  constexpr hn::ScalableTag<Word> kTag;
  cover(count, hn::MaxLanes(kTag), [&](Index at) HWY_ATTR {
    hn::Vec<decltype(kTag)> v[4] = {};
    if (channels == 2) hn::LoadInterleaved2(kTag, pixels + 2 * at, v[0], v[1]);
    if (channels == 3) hn::LoadInterleaved3(kTag, pixels + 3 * at, v[0], v[1], v[2]);
    if (channels == 4) hn::LoadInterleaved4(kTag, pixels + 4 * at, v[0], v[1], v[2], v[3]);
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < channels) hn::StoreU(v[i], kTag, planes[i] + at);
    }
  });
}

template <class Word>
void join_channels(Rows<const Word> planes, Word* pixels, Index channels, Index count) {
  constexpr hn::ScalableTag<Word> kTag;
  cover(count, hn::MaxLanes(kTag), [&](Index at) HWY_ATTR {
    const auto plane = [&](int i) HWY_ATTR { return hn::LoadU(kTag, planes[i] + at); };
    if (channels == 2) hn::StoreInterleaved2(plane(0), plane(1), kTag, pixels + 2 * at);
    if (channels == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), kTag, pixels + 3 * at);
    if (channels == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kTag, pixels + 4 * at);
  });
}

template <class Word>
void transpose_words(const std::byte* source, Index from_stride, std::byte* target, Index to_stride,
                     Index rows, Index columns) {
  constexpr Index kSide = 16 / sizeof(Word);
  constexpr Index kVector = hn::MaxLanes(hn::ScalableTag<Word>());
  const Rows<const Word> from{reinterpret_cast<const Word*>(source), from_stride};
  const Rows<Word> to{reinterpret_cast<Word*>(target), to_stride};
  const auto are_pixels = [](Index channels, Index stride, Index count) {
    return channels >= 2 && channels <= 4 && stride == channels && count >= kVector;
  };
  if (are_pixels(rows, from.stride, columns)) return split_channels(from.data, to, rows, columns);
  if (are_pixels(columns, to.stride, rows)) return join_channels(from, to.data, columns, rows);
  if (std::min(rows, columns) < kSide) {
    for (Index row = 0; row < rows; ++row)
      copy_line<Word>(source + row * sizeof(Word), from.stride, reinterpret_cast<std::byte*>(to[row]),
                      columns);
    return;
  }

  // Rows that are a power of two apart evict each other, so whole cache lines are gathered here and then
  // stored.
  constexpr Index kWidth = 128 / sizeof(Word);
  constexpr Index kHeight = 64 / sizeof(Word);
  const Index width = std::min(columns, kWidth);
  const Index height = std::min(rows, kHeight);
  alignas(64) Word tile[kHeight][kWidth];
  cover(columns, width, [&](Index left) HWY_ATTR {
    cover(rows, height, [&](Index top) HWY_ATTR {
      const auto fill_tile = [&](auto tag) HWY_ATTR {
        cover(width, hn::MaxLanes(tag), [&](Index column) HWY_ATTR {
          cover(height, kSide, [&](Index row) HWY_ATTR {
            transpose_strip(tag, Rows<const Word>{from[left + column] + top + row, from.stride},
                            Rows<Word>{&tile[row][column], kWidth});
          });
        });
      };
      width >= kVector ? fill_tile(hn::ScalableTag<Word>()) : fill_tile(hn::Full128<Word>());
      for (Index row = 0; row < height; ++row) {
        if (width == kWidth) {
          std::memcpy(to[top + row] + left, tile[row], sizeof(tile[row]));
        } else {
          std::copy_n(tile[row], width, to[top + row] + left);
        }
      }
    });
  });
}

void stream_copy(const std::byte* from, std::byte* to, Index bytes) {
  constexpr Index kLine = kLineFloats * sizeof(float);
  const Index head = std::min<Index>(bytes, -reinterpret_cast<std::uintptr_t>(to) % kLine);
  const Index tail = bytes - (bytes - head) % kLine;
  std::memcpy(to, from, head);
  for (Index at = head; at < tail; at += sizeof(Vector)) {
    constexpr hn::ScalableTag<std::uint8_t> kTag;
    hn::Stream(hn::LoadU(kTag, reinterpret_cast<const std::uint8_t*>(from + at)), kTag,
               reinterpret_cast<std::uint8_t*>(to + at));
  }
  std::memcpy(to + tail, from + tail, bytes - tail);
}

}  // namespace

void add_raw_copy_microkernels(Microkernels& microkernels) {
  const auto add = [&]<class Word>(Word) {
    microkernels.raw_copy[std::countr_zero(sizeof(Word))] = {copy_line<Word>, transpose_words<Word>};
  };
  add(std::uint8_t{});
  add(std::uint16_t{});
  add(std::uint32_t{});
  add(std::uint64_t{});
  microkernels.stream_copy = stream_copy;
  microkernels.flush_streams = hwy::FlushStream;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
