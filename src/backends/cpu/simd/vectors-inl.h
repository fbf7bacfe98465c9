// SIMD helpers for all microkernels. Highway includes this file once for each instruction set.
#if defined(IMPASTO_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef IMPASTO_VECTORS_INL_H
#undef IMPASTO_VECTORS_INL_H
#else
#define IMPASTO_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backends/cpu/simd/microkernels.h"
#include "base/arithmetic.h"
#include "base/portable.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector vector, float* to) { hn::StoreU(vector, kFloats, to); }

/// Loads the 128-bit block `i` of the result from `from + i * stride`.
template <class Tag, class Word>
HWY_INLINE hn::Vec<Tag> load_128bit_blocks(const Word* from, Index stride) {
  constexpr Index kCount = hn::MaxLanes(Tag()) * sizeof(Word) / 16;
  if constexpr (kCount == 1) {
    return hn::LoadU(Tag(), from);
  } else {
    return hn::Combine(Tag(), load_128bit_blocks<hn::Half<Tag>>(from + kCount / 2 * stride, stride),
                       load_128bit_blocks<hn::Half<Tag>>(from, stride));
  }
}

/// Transposes the square matrices, 16 bytes wide, that lie side by side in `lines`. Each round interleaves
/// the first half of the lines with the second.
template <class Tag, int kSide>
HWY_INLINE void transpose_squares(Tag tag, hn::Vec<Tag> (&lines)[kSide]) {
  static_assert(kSide * sizeof(hn::TFromD<Tag>) == 16);
  IMPASTO_UNROLL
  for (int spread = 1; spread < kSide; spread *= 2) {
    hn::Vec<Tag> mixed[kSide];
    IMPASTO_UNROLL
    for (Index i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kSide / 2]);
    }
    IMPASTO_UNROLL
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
}

/// On other targets Highway emulates fp16, without rounding or infinities.
constexpr bool kHasFp16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64;
constexpr hn::Rebind<hwy::float16_t, Floats> kFp16;
HWY_INLINE Vector load(const hwy::float16_t* from) { return hn::PromoteTo(kFloats, hn::LoadU(kFp16, from)); }

/// Stops the compiler from loading a vector again for each instruction that uses it.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
}

/// Stops the compiler from replacing several pointers by one index.
HWY_INLINE void keep_in_register(const float*& pointer) { asm("" : "+r"(pointer)); }

/// Stores at most the first `count` lanes. It touches no memory after them, which another thread may own.
template <class Tag = Floats>
HWY_INLINE void store_first(hn::Vec<Tag> vector, float* to, Index count) {
  constexpr Tag kTag;
  constexpr Index kAll = hn::MaxLanes(kTag);
  if (count >= kAll) {
    hn::StoreU(vector, kTag, to);
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(vector, hn::FirstN(kTag, count), kTag, to);
  } else if constexpr (kAll > 1) {
    using HalfTag = hn::Half<Tag>;
    store_first<HalfTag>(hn::LowerHalf(HalfTag(), vector), to, count);
    if (count > kAll / 2)
      store_first<HalfTag>(hn::UpperHalf(HalfTag(), vector), to + kAll / 2, count - kAll / 2);
  }
}

#if HWY_TARGET == HWY_AVX3
/// Rounds both vectors to bf16 and concatenates them. It uses assembly, as Highway 1.0 has no AVX512-BF16
/// target.
HWY_INLINE Vector round_to_bf16_pairs(Vector low, Vector high) {
  Vector pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs.raw) : "v"(low.raw), "v"(high.raw));
  return pairs;
}
#endif

HWY_INLINE Vector prelu(Vector x, Vector slope) { return hn::IfThenElse(x < splat(0), x * slope, x); }

/// Applies the activation in registers. `slope(i)` returns the PReLU slopes for `vectors[i]`.
template <int kCount, class Slope>
HWY_INLINE void activate(const Activation& activation, Vector (&vectors)[kCount], const Slope& slope) {
  if (activation.slopes != nullptr) {
    IMPASTO_UNROLL
    for (int i = 0; i < kCount; ++i) vectors[i] = prelu(vectors[i], slope(i));
  }
  if (activation.low != -kInfinity) {
    IMPASTO_UNROLL
    for (Vector& vector : vectors) vector = hn::Max(splat(activation.low), vector);
  }
  if (activation.high != kInfinity) {
    IMPASTO_UNROLL
    for (Vector& vector : vectors) vector = hn::Min(splat(activation.high), vector);
  }
}

/// Applies the activation to vectors that all start at `channel`.
template <int kCount>
HWY_INLINE void activate_at(const Activation& activation, Vector (&vectors)[kCount], int channel) {
  activate(activation, vectors, [&](int) HWY_ATTR { return load(activation.slopes + channel); });
}

/// Returns the maximum of the 2x2 pixels at the start of a patch.
HWY_INLINE Vector max_of_2x2(ImagePatch<const float> patch) {
  return hn::Max(hn::Max(load(patch.at(0, 0)), load(patch.at(0, 1))),
                 hn::Max(load(patch.at(1, 0)), load(patch.at(1, 1))));
}

/// Iterates over the pixels of two patches in row-major order, so that a register tile may span rows.
class PixelWalk {
 public:
  PixelWalk(ImagePatch<const float> inputs, ImagePatch<float> outputs, int columns)
      : inputs_(inputs), outputs_(outputs), columns_(columns) {}

  HWY_INLINE void next(const float*& input, float*& output) {
    input = inputs_.at(0, column_);
    output = outputs_.at(0, column_);
    if (++column_ < columns_) return;
    column_ = 0;
    inputs_.data += inputs_.row_stride;
    outputs_.data += outputs_.row_stride;
  }

 private:
  ImagePatch<const float> inputs_;
  ImagePatch<float> outputs_;
  Index columns_;
  Index column_ = 0;
};

// Each source file fills in its part of the microkernel table.
void add_amx_microkernels(Microkernels& microkernels);
void add_interpreter_microkernels(Microkernels& microkernels);
void add_dot_product_microkernels(Microkernels& microkernels);
void add_movement_microkernels(Microkernels& microkernels);
void add_gemm_microkernels(Microkernels& microkernels);
void add_random_microkernels(Microkernels& microkernels);
void add_reduction_microkernels(Microkernels& microkernels);
void add_grid_sample_microkernels(Microkernels& microkernels);
void add_sliding_window_microkernels(Microkernels& microkernels);
void add_softmax_microkernels(Microkernels& microkernels);
void add_winograd_microkernels(Microkernels& microkernels);
void add_raw_copy_microkernels(Microkernels& microkernels);

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
