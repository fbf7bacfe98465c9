// The stream of graph/random.h, with a counter in each lane.
#include "graph/random.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/random.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<Floats> kUnsigned;
constexpr hn::RebindToSigned<Floats> kSigned;
using Words = hn::Vec<decltype(kUnsigned)>;

HWY_INLINE Words splat_word(std::uint32_t word) { return hn::Set(kUnsigned, word); }

/// The two halves of each lane's product.
struct WideProduct {
  HWY_INLINE WideProduct(Words x, std::uint32_t factor) {
    const Words even = hn::BitCast(kUnsigned, hn::MulEven(x, splat_word(factor)));
    const Words odd = hn::BitCast(kUnsigned, hn::MulEven(hn::Shuffle2301(x), splat_word(factor)));
    low = hn::OddEven(hn::Shuffle2301(odd), even);
    high = hn::OddEven(odd, hn::Shuffle2301(even));
  }

  Words low;
  Words high;
};

/// For the counters from `index` on, whose upper words are all the same.
HWY_INLINE void draw_uniform(std::uint64_t seed, std::uint64_t run, std::uint64_t index,
                             Vector (&numbers)[philox::kWords]) {
  using philox::high;
  using philox::low;
  Words x[] = {hn::Iota(kUnsigned, 0) + splat_word(low(index)), splat_word(high(index)), splat_word(low(run)),
               splat_word(high(run))};
  IMPASTO_UNROLL
  for (std::uint32_t round = 0; round < philox::kRounds; ++round) {
    const WideProduct first(x[0], philox::kFirstFactor);
    const WideProduct second(x[2], philox::kSecondFactor);
    x[0] = hn::Xor(second.high, hn::Xor(x[1], splat_word(low(seed) + round * philox::kLowKeyStep)));
    x[1] = second.low;
    x[2] = hn::Xor(first.high, hn::Xor(x[3], splat_word(high(seed) + round * philox::kHighKeyStep)));
    x[3] = first.low;
  }
  IMPASTO_UNROLL
  for (int i = 0; i < philox::kWords; ++i)
    numbers[i] = hn::ConvertTo(kFloats, hn::BitCast(kSigned, hn::ShiftRight<8>(x[i]))) * splat(0x1p-24F);
}

/// By way of half the angle, for which short power series do.
HWY_INLINE void make_normal(Vector& u, Vector& v) {
  const Vector radius = hn::Sqrt(hn::Abs(hn::Log(kFloats, splat(1) - u)) * splat(2));
  const Vector half = (v - splat(0.5F)) * splat(std::numbers::pi_v<float>);
  const Vector square = half * half;
  const Vector sine =
      half * polynomial(square, 1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800);
  const Vector cosine = polynomial(square, 1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320,
                                   -1.0F / 3628800, 1.0F / 479001600);
  u = radius * hn::NegMulAdd(sine + sine, sine, splat(1));
  v = radius * (sine + sine) * cosine;
}

void fill_random(const Random& random, std::uint64_t run, Index first, Index count, float* to) {
  constexpr Index kBatch = philox::kWords * kLanes;
  const std::uint64_t seed = random.seed;
  for (Index at = 0; at < count; at += kBatch) {
    Vector x[philox::kWords];
    draw_uniform(seed, run, (first + at) / philox::kWords, x);
    if (random.is_normal) {
      make_normal(x[0], x[1]);
      make_normal(x[2], x[3]);
    }
    IMPASTO_UNROLL
    for (Vector& number : x)
      number = hn::Min(number * splat(random.scale) + splat(random.shift), splat(random.ceiling));
    float last[kBatch];
    const bool is_whole = at + kBatch <= count;
    hn::StoreInterleaved4(x[0], x[1], x[2], x[3], kFloats, is_whole ? to + at : last);
    if (!is_whole) std::copy_n(last, count - at, to + at);
  }
}

}  // namespace

void add_random_routines(Routines& routines) { routines.fill_random = fill_random; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
