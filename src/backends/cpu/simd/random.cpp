// The Philox generator of graph/random.h, vectorised over several counters.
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
constexpr hn::Repartition<std::uint64_t, Floats> kPairs;
using Words = hn::Vec<decltype(kUnsigned)>;

/// Each counter word takes the lower lane of a pair, where a widening multiply reads it and leaves the low
/// half of its product.
constexpr int kCounters = kLanes / 2;

HWY_INLINE Words splat_word(std::uint32_t word) { return hn::Set(kUnsigned, word); }

HWY_INLINE Words wide_product(Words x, std::uint32_t factor) {
  return hn::BitCast(kUnsigned, hn::MulEven(x, splat_word(factor)));
}

/// Returns the initial counters, permuted so that interleaving within groups of four lanes gives stream
/// order.
HWY_INLINE Words first_counters() {
  std::uint32_t words[kLanes] = {};
  for (Index pair = 0; pair < kCounters; ++pair) words[2 * pair] = pair / 2 + pair % 2 * kCounters / 2;
  return hn::LoadU(kUnsigned, words);
}

HWY_INLINE Vector uniform(Words even_lanes, Words odd_lanes) {
  const Words words =
      hn::OddEven(hn::BitCast(kUnsigned, hn::ShiftLeft<32>(hn::BitCast(kPairs, odd_lanes))), even_lanes);
  return hn::ConvertTo(kFloats, hn::BitCast(kSigned, hn::ShiftRight<8>(words))) * splat(0x1p-24F);
}

/// The even and the odd random numbers of a vector of counters.
struct Draw {
  // GCC would compile implicit constructors without NEON's target options.
  HWY_INLINE Draw() {}
  HWY_INLINE Draw(Vector even, Vector odd) : u(even), v(odd) {}

  Vector u;
  Vector v;
};

/// Runs Philox on `kCount` vectors of counters at once, which hides their latency. All the counters must have
/// the same upper word.
template <int kCount>
HWY_INLINE void draw_uniform(std::uint64_t seed, std::uint64_t run, std::uint64_t index, Words counters,
                             Draw (&draws)[kCount]) {
  using philox::high;
  using philox::low;
  Words states[kCount][philox::kWords];
  IMPASTO_UNROLL
  for (std::uint32_t i = 0; i < kCount; ++i) {
    states[i][0] = counters + splat_word(low(index) + i * kCounters);
    states[i][1] = splat_word(high(index));
    states[i][2] = splat_word(low(run));
    states[i][3] = splat_word(high(run));
  }
  IMPASTO_UNROLL
  for (std::uint32_t round = 0; round < philox::kRounds; ++round) {
    IMPASTO_UNROLL
    for (auto& x : states) {
      const Words first = wide_product(x[0], philox::kMultiplier0);
      const Words second = wide_product(x[2], philox::kMultiplier1);
      x[0] = hn::Shuffle2301(second) ^ (x[1] ^ splat_word(low(seed) + round * philox::kWeyl0));
      x[1] = second;
      x[2] = hn::Shuffle2301(first) ^ (x[3] ^ splat_word(high(seed) + round * philox::kWeyl1));
      x[3] = first;
    }
  }
  IMPASTO_UNROLL
  for (int i = 0; i < kCount; ++i)
    draws[i] = {uniform(states[i][0], states[i][2]), uniform(states[i][1], states[i][3])};
}

/// Computes `-2 log(x)` for `x` in (0, 1], by writing `x` as `2^n (1 + t)` with `1 + t` within a factor of
/// `sqrt(2)` of 1.
HWY_INLINE Vector square_of_radius(Vector x) {
  const auto bits = hn::BitCast(kSigned, x);
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(kSigned, splat(std::numbers::sqrt2_v<float> / 2)));
  const Vector t = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(n)) - splat(1);
  const Vector rest = t * polynomial(t, -1.99999989F, 1.00000726F, -0.666702274F, 0.499401558F, -0.39797163F,
                                     0.344938858F, -0.324680496F, 0.202681917F);
  return hn::MulAdd(hn::ConvertTo(kFloats, n), splat(-2 * std::numbers::ln2_v<float>), rest);
}

/// Applies the Box-Muller transform. It uses the sine and cosine of half the angle, which need only short
/// polynomials.
HWY_INLINE Draw box_muller(Draw draw) {
  const Vector radius = hn::Sqrt(square_of_radius(splat(1) - draw.u));
  const Vector turns = draw.v - splat(0.5F);
  const Vector square = turns * turns;
  const Vector sine =
      turns * polynomial(square, 3.14159264F, -5.16771008F, 2.55007754F, -0.598291414F, 0.0776579529F);
  const Vector cosine =
      polynomial(square, 0.999999953F, -4.93479283F, 4.05841141F, -1.33187701F, 0.219690626F);
  const Vector twice = radius * (sine + sine);
  return {hn::NegMulAdd(twice, sine, radius), twice * cosine};
}

constexpr int kDraws = kHas32Registers ? 4 : 2;
constexpr Index kBatch = Index{kDraws} * 2 * kLanes;

void fill_random(const Random& random, std::uint64_t run, Index first, Index count, float* to, bool streams) {
  const Words counters = first_counters();
  const std::uint64_t seed = random.seed;
  const auto scaled = [scale = random.scale, shift = random.shift, ceiling = random.ceiling](Vector x)
                          HWY_ATTR { return hn::Min(x * splat(scale) + splat(shift), splat(ceiling)); };
  for (Index at = 0; at < count; at += kBatch) {
    Draw draws[kDraws];
    draw_uniform(seed, run, (first + at) / philox::kWords, counters, draws);
    IMPASTO_UNROLL
    for (int i = 0; i < 2 * kDraws; ++i) {
      Draw& draw = draws[i / 2];
      if (i % 2 == 0 && random.is_normal) draw = box_muller(draw);
      const Vector x = scaled(i % 2 == 0 ? hn::InterleaveLower(kFloats, draw.u, draw.v)
                                         : hn::InterleaveUpper(kFloats, draw.u, draw.v));
      const Index place = at + Index{i} * kLanes;
      if (streams && at + kBatch <= count) {
        hn::Stream(x, kFloats, to + place);
      } else if (place < count) {
        store_first(x, to + place, count - place);
      }
    }
  }
}

}  // namespace

void add_random_microkernels(Microkernels& microkernels) { microkernels.fill_random = fill_random; }

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
