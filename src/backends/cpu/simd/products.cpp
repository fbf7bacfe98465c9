// The matrix product at the heart of dense convolutions: each input is broadcast against vectors of weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
constexpr int kPixels = Routines::kProductPixels;
/// With one vector of outputs, it takes more pixels to hide the latency of a multiply-add.
constexpr int kNarrowPixels = 8;

struct Float32Weights {
  static constexpr int kVectorBytes = kLanes * 4;
  static HWY_INLINE Vector read(const std::byte* from) { return load(reinterpret_cast<const float*>(from)); }
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
};

struct Float16Weights : Float32Weights {
  static constexpr int kVectorBytes = kLanes * 2;
  static HWY_INLINE Vector read(const std::byte* from) {
    return load(reinterpret_cast<const hwy::float16_t*>(from));
  }
};

#if HWY_TARGET == HWY_AVX3
struct Bfloat16Weights : Float32Weights {
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

void pair_up(Rows<const float> from, Rows<float> to, Index rows, Index channels) {
  for (Index row = 0; row < rows; ++row) {
    for (Index channel = 0; channel < channels; channel += 2 * kLanes) {
      const Vector low = load(from[row] + channel);
      const Vector high = channel + kLanes < channels ? load(from[row] + channel + kLanes) : low;
      store_first(round_to_pairs(low, high), to[row] + channel / 2, (channels - channel) / 2);
    }
  }
}

/// Intel's processors have the instruction too, but run it no faster than two multiply-adds.
bool has_fast_bfloat16() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }
#endif

template <class Weights, int kVectors>
class Multiplier {
 public:
  explicit Multiplier(const Product& product)
      : product_(product), walk_(product.inputs, product.sums.patch, product.sums.columns) {
    for (const Run& run : product.runs) rounds_ += run.length / kRound;
    next_weights_.next = product.weights;
    if (product.next_weights.empty() || rounds_ == 0) return;
    const auto calls =
        static_cast<float>(rounds_ * divide_up(product.sums.rows * product.sums.columns, kPixels));
    const auto step = static_cast<Index>(static_cast<float>(product.next_weights.size()) / calls) + 1;
    next_weights_ = {product.next_weights.data(), std::min(step, Lookahead::kLineBytes)};
  }

  void run() {
    int left = product_.sums.rows * product_.sums.columns;
    if constexpr (kVectors == 1) {
      for (; left >= kNarrowPixels; left -= kNarrowPixels) multiply<kNarrowPixels>();
    }
    // A tile of one or two pixels would wait for its weights, so 7 and 8 are split evenly.
    for (; left == kPixels || left > kPixels + 2; left -= kPixels) multiply<kPixels>();
    for (; left >= 4 && left != 5; left -= 4) multiply<4>();
    for (; left >= 3; left -= 3) multiply<3>();
    if (left == 2) multiply<2>();
    if (left == 1) multiply<1>();
  }

 private:
  /// The inputs from one prefetch to the next.
  static constexpr int kRound = std::min(4 * kLineFloats / (kVectors * kLanes), 4);
  static constexpr int kRowBytes = kVectors * Weights::kVectorBytes;
  /// With one vector, each multiply-add broadcasts its own input, and an index would split it in two.
  static constexpr bool kMovesPointers = kVectors == 1 && HWY_TARGET == HWY_AVX3;

  template <int kCount>
  static HWY_INLINE void advance(const float* (&inputs)[kCount], Index distance) {
    IMPASTO_UNROLL
    for (const float*& input : inputs) keep_in_register(input += distance);
  }

  template <int kCount>
  HWY_INLINE void multiply() {
    const float* inputs[kCount];
    float* outputs[kCount];
    Vector sums[kCount * kVectors];
    IMPASTO_UNROLL
    for (int pixel = 0; pixel < kCount; ++pixel) walk_.next(inputs[pixel], outputs[pixel]);
    start(outputs, sums);

    const std::byte* weights = product_.weights;
    Lookahead::Cursor ahead{weights};
    if (product_.lookahead)
      ahead = product_.lookahead->take(rounds_, kRound * kCount * kVectors * kLanes, weights);
    Index moved = 0;  // Of the pointers to the inputs.
    for (const auto [offset, length] : product_.runs) {
      const Index in_rounds = length / kRound * kRound;
      Index at = kMovesPointers ? 0 : offset;
      if constexpr (kMovesPointers) {
        advance(inputs, offset - moved);
        moved = offset + in_rounds;
      }
      for (const std::byte* end = weights + in_rounds * kRowBytes; weights != end;
           weights += kRound * kRowBytes) {
        next_weights_.prefetch();
        ahead.prefetch();
        IMPASTO_UNROLL
        for (int i = 0; i < kRound; ++i) add_products(inputs, at + i, weights + i * kRowBytes, sums);
        if constexpr (kMovesPointers) {
          advance(inputs, kRound);
        } else {
          at += kRound;
        }
      }
#pragma GCC unroll 1
      for (const Index end = at + length - in_rounds; at != end; ++at, weights += kRowBytes)
        add_products(inputs, at, weights, sums);
    }

    const Activation& activation = product_.sums.activation;
    activate(activation, sums,
             [&](int i) HWY_ATTR { return load(activation.slopes + i % kVectors * kLanes); });
    finish(outputs, sums);
  }

  template <int kCount>
  HWY_INLINE void start(float* (&outputs)[kCount], Vector (&sums)[kCount * kVectors]) const {
    if (product_.accumulates) {
      IMPASTO_UNROLL
      for (int i = 0; i < kCount * kVectors; ++i)
        sums[i] = load(outputs[i / kVectors] + i % kVectors * kLanes);
      return;
    }
    const float* bias = product_.sums.bias;
    IMPASTO_UNROLL
    for (int i = 0; i < kCount * kVectors; ++i)
      sums[i] = bias ? load(bias + i % kVectors * kLanes) : splat(0);
  }

  template <int kCount>
  static HWY_INLINE void add_products(const float* (&inputs)[kCount], Index at, const std::byte* weights,
                                      Vector (&sums)[kCount * kVectors]) {
    Vector factors[kVectors];
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) factors[v] = Weights::read(weights + v * Weights::kVectorBytes);
    IMPASTO_UNROLL
    for (int i = 0; i < kCount * kVectors; ++i) {
      sums[i] = Weights::multiply_add(splat(inputs[i / kVectors][at]), factors[i % kVectors], sums[i]);
    }
  }

  template <int kCount>
  HWY_INLINE void finish(float* (&outputs)[kCount], Vector (&sums)[kCount * kVectors]) const {
    constexpr int kWhole = kVectors - 1;
    const Index rest = product_.sums.channels - kWhole * kLanes;
    IMPASTO_UNROLL
    for (int pixel = 0; pixel < kCount; ++pixel) {
      IMPASTO_UNROLL
      for (int v = 0; v < kWhole; ++v) store(sums[pixel * kVectors + v], outputs[pixel] + v * kLanes);
      store_first(sums[pixel * kVectors + kWhole], outputs[pixel] + kWhole * kLanes, rest);
    }
  }

  const Product& product_;
  PixelWalk walk_;
  Index rounds_ = 0;  ///< In a register tile.
  Lookahead::Cursor next_weights_;
};

template <class Weights, int kVectors = kPanelVectors>
HWY_NOINLINE HWY_FLATTEN void multiply(const Product& product) {
  if constexpr (kVectors > 1) {
    if (product.sums.channels <= (kVectors - 1) * kLanes) return multiply<Weights, kVectors - 1>(product);
  }
  Multiplier<Weights, kVectors>(product).run();
}

}  // namespace

void add_product_routines(Routines& routines) {
  const auto slot = [&](WeightFormat format) { return &routines.multiply[static_cast<int>(format)]; };
  routines.panel_vectors = kPanelVectors;
  *slot(WeightFormat::Float32) = multiply<Float32Weights>;
  if constexpr (kLanes > 4 || HWY_ARCH_ARM_A64) *slot(WeightFormat::Float16) = multiply<Float16Weights>;
#if HWY_TARGET == HWY_AVX3
  if (has_fast_bfloat16()) *slot(WeightFormat::Bfloat16Pairs) = multiply<Bfloat16Weights>;
  routines.pair_up = pair_up;
#endif
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
