// The bf16 GEMM microkernel for Intel AMX. Each of the eight tile registers holds 16 rows of 64 bytes.
#include "platform/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/amx.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

constexpr int kTileRows = AmxGemmArgs::kStripPixels;
constexpr Index kRowBytes = kLanes * sizeof(float);

bool has_amx() {
  static const bool granted = __builtin_cpu_supports("amx-bf16") && request_amx();
  return granted;
}

/// Configures this thread's tile registers at their full size, and releases them on destruction.
class TileConfigScope {
 public:
  TileConfigScope() {
    struct alignas(64) TileConfig {
      std::uint8_t palette[16] = {1};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr TileConfig kConfig;
    asm volatile("ldtilecfg %0" ::"m"(kConfig));
  }
  TileConfigScope(const TileConfigScope&) = delete;
  TileConfigScope& operator=(const TileConfigScope&) = delete;
  ~TileConfigScope() { asm volatile("tilerelease"); }
};

template <int kNumber>
struct TileRegister {
  static void clear() { asm volatile("tilezero %%tmm%c0" ::"n"(kNumber)); }

  static void load(const void* from, Index stride_bytes) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride_bytes), "n"(kNumber) : "memory");
  }

  static void store(float* to) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(kRowBytes), "n"(kNumber) : "memory");
  }

  template <int kLeft, int kRight>
  static void multiply_add(TileRegister<kLeft> /*inputs*/, TileRegister<kRight> /*weights*/) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kNumber), "n"(kLeft), "n"(kRight));
  }
};

template <int kStrip, int kVector>
using AccTile = TileRegister<2 * kStrip + kVector>;
template <int kStrip>
using InputTile = TileRegister<4 + kStrip>;
template <int kVector>
using WeightTile = TileRegister<6 + kVector>;

/// Multiplies two strips of 16 pixels at a time by one or two vectors of output channels.
template <int kVectors>
class AmxMicrokernel {
 public:
  explicit AmxMicrokernel(const AmxGemmArgs& args)
      : args_(args),
        strips_(args.dst.rows * divide_up(args.dst.columns, kTileRows)),
        next_weights_(args.next_weights) {
    const Index steps = divide_up(strips_, 2) * std::max<Index>(std::ssize(args.steps), 1);
    weight_lines_ = divide_up(std::ssize(next_weights_), steps * Prefetcher::kLineBytes);
  }

  void run() {
    const TileConfigScope scope;
    for (int first = 0; first < strips_; first += 2) {
      const bool is_pair = first + 1 < strips_;
      const Strip upper = strip(first);
      const Strip lower = strip(is_pair ? first + 1 : first);
      multiply(upper.inputs, lower.inputs);
      store_strip<0>(upper);
      if (is_pair) store_strip<1>(lower);
    }
  }

 private:
  static constexpr Index kWeightRowBytes = kVectors * kRowBytes;

  struct Strip {
    const float* inputs;
    float* outputs;
    int pixels;
  };

  /// Strips are numbered down the columns first, since vertical neighbours share most of their inputs.
  Strip strip(int index) const {
    const OutputTile& dst = args_.dst;
    const int row = index % dst.rows;
    const int column = index / dst.rows * kTileRows;
    return {args_.inputs.at(row, column), dst.patch.at(row, column),
            std::min(dst.columns - column, kTileRows)};
  }

  HWY_INLINE void multiply(const float* upper, const float* lower) {
    const Index pixel_bytes = args_.inputs.column_stride * Index{sizeof(float)};
    const std::byte* weights = args_.weights;
    AccTile<0, 0>::clear();
    AccTile<0, 1>::clear();
    AccTile<1, 0>::clear();
    AccTile<1, 1>::clear();
    for (const Index step : args_.steps) {
      WeightTile<0>::load(weights, kWeightRowBytes);
      InputTile<0>::load(upper + step, pixel_bytes);
      AccTile<0, 0>::multiply_add(InputTile<0>(), WeightTile<0>());
      InputTile<1>::load(lower + step, pixel_bytes);
      AccTile<1, 0>::multiply_add(InputTile<1>(), WeightTile<0>());
      if constexpr (kVectors == 2) {
        WeightTile<1>::load(weights + kRowBytes, kWeightRowBytes);
        AccTile<0, 1>::multiply_add(InputTile<0>(), WeightTile<1>());
        AccTile<1, 1>::multiply_add(InputTile<1>(), WeightTile<1>());
      }
      weights += kTileRows * kWeightRowBytes;
      prefetch();
    }
  }

  /// Issues one K step's share of the prefetches.
  HWY_INLINE void prefetch() {
    constexpr int kLines = 10;
    constexpr int kMultiplyAdds = 2 * kTileRows * kVectors * kLanes * AmxGemmArgs::kPlaneChannels;
    Prefetcher::Cursor ahead = args_.prefetcher->take(kLines, kMultiplyAdds / kLines, this);
    IMPASTO_UNROLL
    for (int line = 0; line < kLines; ++line) ahead.prefetch();

    Prefetcher::Cursor weights{next_weights_.data(), Prefetcher::kLineBytes};
    const Index lines = std::min(weight_lines_, std::ssize(next_weights_) / Prefetcher::kLineBytes);
    for (Index line = 0; line < lines; ++line) weights.prefetch();
    next_weights_ = next_weights_.subspan(lines * Prefetcher::kLineBytes);
  }

  template <int kStrip>
  HWY_INLINE void store_strip(const Strip& strip) const {
    alignas(64) float rows[kVectors][kTileRows * kLanes];
    AccTile<kStrip, 0>::store(rows[0]);
    if constexpr (kVectors == 2) AccTile<kStrip, 1>::store(rows[1]);

    const OutputTile dst = args_.dst;
    for (int vector = 0; vector < kVectors; ++vector) {
      const int channel = vector * kLanes;
      const Vector bias = load(dst.bias + channel);
      Vector values[kTileRows];
      IMPASTO_UNROLL
      for (int pixel = 0; pixel < kTileRows; ++pixel)
        values[pixel] = load(&rows[vector][pixel * kLanes]) + bias;
      activate_at(dst.activation, values, channel);
      const auto mask = hn::FirstN(kFloats, std::min(dst.channels - channel, kLanes));
      IMPASTO_UNROLL
      for (int pixel = 0; pixel < kTileRows; ++pixel) {
        if (pixel < strip.pixels)
          hn::BlendedStore(values[pixel], mask, kFloats,
                           strip.outputs + pixel * dst.patch.column_stride + channel);
      }
    }
  }

  const AmxGemmArgs& args_;
  int strips_;
  std::span<const std::byte> next_weights_;
  Index weight_lines_ = 0;  ///< The cache lines of upcoming weights to prefetch in each K step.
};

HWY_FLATTEN void gemm_amx(const AmxGemmArgs& args) {
  if (args.dst.channels <= kLanes) return AmxMicrokernel<1>(args).run();
  AmxMicrokernel<2>(args).run();
}

void pack_amx_planes(Rows<const float> pixels, Index count, int channels, Rows<float> planes) {
  for (int first = 0; first < channels; first += AmxGemmArgs::kPlaneChannels) {
    const auto existing = [&](int channel) HWY_ATTR {
      return hn::FirstN(kFloats, std::clamp(channels - channel, 0, kLanes));
    };
    const auto low = existing(first);
    const auto high = existing(first + kLanes);
    float* plane = planes[first / AmxGemmArgs::kPlaneChannels];
    for (Index pixel = 0; pixel < count; ++pixel) {
      const float* from = pixels[pixel] + first;
      store(round_to_bf16_pairs(hn::MaskedLoad(low, kFloats, from),
                                hn::MaskedLoad(high, kFloats, from + kLanes)),
            plane + pixel * kLanes);
    }
  }
}

}  // namespace

void add_amx_microkernels(Microkernels& microkernels) {
  microkernels.has_amx = has_amx;
  microkernels.gemm_amx = gemm_amx;
  microkernels.pack_amx_planes = pack_amx_planes;
}
#else
void add_amx_microkernels(Microkernels& /*microkernels*/) {}
#endif

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
