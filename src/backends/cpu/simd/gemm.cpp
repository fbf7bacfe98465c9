// The GEMM microkernel of dense convolutions. It accumulates outer products in a register tile of MR pixels
// by NR output channels: each input is broadcast and multiplied by vectors of packed weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
constexpr int kMr = Microkernels::kGemmMr;
/// With one vector of outputs, a larger MR is needed to hide the latency of a multiply-add.
constexpr int kNarrowMr = 8;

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

void pack_bf16_pairs(Rows<const float> from, Rows<float> to, Index rows, Index channels) {
  for (Index row = 0; row < rows; ++row) {
    for (Index channel = 0; channel < channels; channel += 2 * kLanes) {
      const Vector low = load(from[row] + channel);
      const Vector high = channel + kLanes < channels ? load(from[row] + channel + kLanes) : low;
      store_first(round_to_bf16_pairs(low, high), to[row] + channel / 2, (channels - channel) / 2);
    }
  }
}

/// Intel's processors have `vdpbf16ps` too, but run it no faster than two multiply-adds.
bool has_fast_bfloat16() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }
#endif

template <class Weights, int kVectors>
class GemmMicrokernel {
 public:
  explicit GemmMicrokernel(const GemmArgs& args)
      : args_(args), walk_(args.inputs, args.dst.patch, args.dst.columns) {
    for (const InputRun& run : args.runs) unrolled_steps_ += run.length / kUnroll;
    next_weights_.next = args.weights;
    if (args.next_weights.empty() || unrolled_steps_ == 0) return;
    const auto calls = static_cast<float>(unrolled_steps_ * divide_up(args.dst.rows * args.dst.columns, kMr));
    const auto step = static_cast<Index>(static_cast<float>(args.next_weights.size()) / calls) + 1;
    next_weights_ = {args.next_weights.data(), std::min(step, Prefetcher::kLineBytes)};
  }

  void run() {
    int left = args_.dst.rows * args_.dst.columns;
    if constexpr (kVectors == 1) {
      for (; left >= kNarrowMr; left -= kNarrowMr) compute_tile<kNarrowMr>();
    }
    // A register tile of one or two pixels is bound by loading weights, so 7 and 8 pixels are split evenly.
    for (; left == kMr || left > kMr + 2; left -= kMr) compute_tile<kMr>();
    for (; left >= 4 && left != 5; left -= 4) compute_tile<4>();
    for (; left >= 3; left -= 3) compute_tile<3>();
    if (left == 2) compute_tile<2>();
    if (left == 1) compute_tile<1>();
  }

 private:
  /// The unroll factor along K, which is also the interval between prefetches.
  static constexpr int kUnroll = std::min(4 * kLineFloats / (kVectors * kLanes), 4);
  static constexpr int kRowBytes = kVectors * Weights::kVectorBytes;
  /// With one vector, each FMA has an embedded broadcast, and indexed addressing would split it into two
  /// micro-operations. The loop then advances the pointers instead.
  static constexpr bool kMovesPointers = kVectors == 1 && HWY_TARGET == HWY_AVX3;

  template <int kCount>
  static HWY_INLINE void advance(const float* (&inputs)[kCount], Index distance) {
    IMPASTO_UNROLL
    for (const float*& input : inputs) keep_in_register(input += distance);
  }

  template <int kCount>
  HWY_INLINE void compute_tile() {
    const float* inputs[kCount];
    float* outputs[kCount];
    Vector acc[kCount * kVectors];
    IMPASTO_UNROLL
    for (int pixel = 0; pixel < kCount; ++pixel) walk_.next(inputs[pixel], outputs[pixel]);
    init_accumulators(outputs, acc);

    const std::byte* weights = args_.weights;
    Prefetcher::Cursor ahead{weights};
    if (args_.prefetcher)
      ahead = args_.prefetcher->take(unrolled_steps_, kUnroll * kCount * kVectors * kLanes, weights);
    Index moved = 0;  // The distance by which the input pointers have advanced.
    for (const auto [offset, length] : args_.runs) {
      const Index unrolled = length / kUnroll * kUnroll;
      Index at = kMovesPointers ? 0 : offset;
      if constexpr (kMovesPointers) {
        advance(inputs, offset - moved);
        moved = offset + unrolled;
      }
      for (const std::byte* end = weights + unrolled * kRowBytes; weights != end;
           weights += kUnroll * kRowBytes) {
        next_weights_.prefetch();
        ahead.prefetch();
        IMPASTO_UNROLL
        for (int i = 0; i < kUnroll; ++i) accumulate(inputs, at + i, weights + i * kRowBytes, acc);
        if constexpr (kMovesPointers) {
          advance(inputs, kUnroll);
        } else {
          at += kUnroll;
        }
      }
#pragma GCC unroll 1
      for (const Index end = at + length - unrolled; at != end; ++at, weights += kRowBytes)
        accumulate(inputs, at, weights, acc);
    }

    const Activation& activation = args_.dst.activation;
    activate(activation, acc,
             [&](int i) HWY_ATTR { return load(activation.slopes + i % kVectors * kLanes); });
    store_accumulators(outputs, acc);
  }

  template <int kCount>
  HWY_INLINE void init_accumulators(float* (&outputs)[kCount], Vector (&acc)[kCount * kVectors]) const {
    if (args_.accumulates) {
      IMPASTO_UNROLL
      for (int i = 0; i < kCount * kVectors; ++i)
        acc[i] = load(outputs[i / kVectors] + i % kVectors * kLanes);
      return;
    }
    const float* bias = args_.dst.bias;
    IMPASTO_UNROLL
    for (int i = 0; i < kCount * kVectors; ++i) acc[i] = bias ? load(bias + i % kVectors * kLanes) : splat(0);
  }

  template <int kCount>
  static HWY_INLINE void accumulate(const float* (&inputs)[kCount], Index at, const std::byte* weights,
                                    Vector (&acc)[kCount * kVectors]) {
    Vector weight_vectors[kVectors];
    IMPASTO_UNROLL
    for (int v = 0; v < kVectors; ++v) weight_vectors[v] = Weights::read(weights + v * Weights::kVectorBytes);
    IMPASTO_UNROLL
    for (int i = 0; i < kCount * kVectors; ++i) {
      acc[i] = Weights::multiply_add(splat(inputs[i / kVectors][at]), weight_vectors[i % kVectors], acc[i]);
    }
  }

  template <int kCount>
  HWY_INLINE void store_accumulators(float* (&outputs)[kCount], Vector (&acc)[kCount * kVectors]) const {
    constexpr int kWhole = kVectors - 1;
    const Index rest = args_.dst.channels - kWhole * kLanes;
    IMPASTO_UNROLL
    for (int pixel = 0; pixel < kCount; ++pixel) {
      IMPASTO_UNROLL
      for (int v = 0; v < kWhole; ++v) store(acc[pixel * kVectors + v], outputs[pixel] + v * kLanes);
      store_first(acc[pixel * kVectors + kWhole], outputs[pixel] + kWhole * kLanes, rest);
    }
  }

  const GemmArgs& args_;
  PixelWalk walk_;
  Index unrolled_steps_ = 0;  ///< The iterations of the unrolled K loop per register tile.
  Prefetcher::Cursor next_weights_;
};

template <class Weights, int kVectors = kPanelVectors>
HWY_NOINLINE HWY_FLATTEN void gemm(const GemmArgs& args) {
  if constexpr (kVectors > 1) {
    if (args.dst.channels <= (kVectors - 1) * kLanes) return gemm<Weights, kVectors - 1>(args);
  }
  GemmMicrokernel<Weights, kVectors>(args).run();
}

}  // namespace

void add_gemm_microkernels(Microkernels& microkernels) {
  const auto slot = [&](WeightFormat format) { return &microkernels.gemm[static_cast<int>(format)]; };
  microkernels.panel_vectors = kPanelVectors;
  *slot(WeightFormat::Float32) = gemm<Float32Weights>;
  if constexpr (kLanes > 4 || HWY_ARCH_ARM_A64) *slot(WeightFormat::Float16) = gemm<Float16Weights>;
#if HWY_TARGET == HWY_AVX3
  if (has_fast_bfloat16()) *slot(WeightFormat::Bfloat16Pairs) = gemm<Bfloat16Weights>;
  microkernels.pack_bf16_pairs = pack_bf16_pairs;
#endif
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
