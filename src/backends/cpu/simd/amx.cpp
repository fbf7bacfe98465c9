// Products on Intel's matrix unit, AMX. Each of its eight registers holds 16 rows of one vector.
#include "platform/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/amx.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

constexpr int kMatrixRows = AmxProduct::kStripPixels;
constexpr Index kRowBytes = kLanes * sizeof(float);

bool has_amx() {
  static const bool granted = __builtin_cpu_supports("amx-bf16") && request_amx();
  return granted;
}

/// While it lives, this thread's matrix registers have their full size.
class MatrixUnit {
 public:
  MatrixUnit() {
    struct alignas(64) Shapes {
      std::uint8_t palette[16] = {1};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes kShapes;
    asm volatile("ldtilecfg %0" ::"m"(kShapes));
  }
  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;
  ~MatrixUnit() { asm volatile("tilerelease"); }
};

template <int kNumber>
struct Matrix {
  static void clear() { asm volatile("tilezero %%tmm%c0" ::"n"(kNumber)); }

  static void load(const void* from, Index stride_bytes) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride_bytes), "n"(kNumber) : "memory");
  }

  static void store(float* to) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(kRowBytes), "n"(kNumber) : "memory");
  }

  template <int kLeft, int kRight>
  static void add_product(Matrix<kLeft> /*inputs*/, Matrix<kRight> /*weights*/) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kNumber), "n"(kLeft), "n"(kRight));
  }
};

template <int kStrip, int kVector>
using SumMatrix = Matrix<2 * kStrip + kVector>;
template <int kStrip>
using InputMatrix = Matrix<4 + kStrip>;
template <int kVector>
using WeightMatrix = Matrix<6 + kVector>;

/// Multiplies two strips at a time by one or two vectors of outputs.
template <int kVectors>
class StripMultiplier {
 public:
  explicit StripMultiplier(const AmxProduct& product)
      : product_(product),
        strips_(product.sums.rows * divide_up(product.sums.columns, kMatrixRows)),
        next_weights_(product.next_weights) {
    const Index steps = divide_up(strips_, 2) * std::max<Index>(std::ssize(product.steps), 1);
    weight_lines_ = divide_up(std::ssize(next_weights_), steps * Lookahead::kLineBytes);
  }

  void run() {
    const MatrixUnit unit;
    for (int first = 0; first < strips_; first += 2) {
      const bool is_pair = first + 1 < strips_;
      const Strip upper = strip(first);
      const Strip lower = strip(is_pair ? first + 1 : first);
      multiply(upper.inputs, lower.inputs);
      finish<0>(upper);
      if (is_pair) finish<1>(lower);
    }
  }

 private:
  static constexpr Index kWeightRowBytes = kVectors * kRowBytes;

  struct Strip {
    const float* inputs;
    float* sums;
    int pixels;
  };

  /// They count downwards first, since strips that lie one below the other share most of their inputs.
  Strip strip(int index) const {
    const Sums& sums = product_.sums;
    const int row = index % sums.rows;
    const int column = index / sums.rows * kMatrixRows;
    return {product_.inputs.at(row, column), sums.patch.at(row, column),
            std::min(sums.columns - column, kMatrixRows)};
  }

  HWY_INLINE void multiply(const float* upper, const float* lower) {
    const Index pixel_bytes = product_.inputs.column_stride * Index{sizeof(float)};
    const std::byte* weights = product_.weights;
    SumMatrix<0, 0>::clear();
    SumMatrix<0, 1>::clear();
    SumMatrix<1, 0>::clear();
    SumMatrix<1, 1>::clear();
    for (const Index step : product_.steps) {
      WeightMatrix<0>::load(weights, kWeightRowBytes);
      InputMatrix<0>::load(upper + step, pixel_bytes);
      SumMatrix<0, 0>::add_product(InputMatrix<0>(), WeightMatrix<0>());
      InputMatrix<1>::load(lower + step, pixel_bytes);
      SumMatrix<1, 0>::add_product(InputMatrix<1>(), WeightMatrix<0>());
      if constexpr (kVectors == 2) {
        WeightMatrix<1>::load(weights + kRowBytes, kWeightRowBytes);
        SumMatrix<0, 1>::add_product(InputMatrix<0>(), WeightMatrix<1>());
        SumMatrix<1, 1>::add_product(InputMatrix<1>(), WeightMatrix<1>());
      }
      weights += kMatrixRows * kWeightRowBytes;
      prefetch();
    }
  }

  /// A step's share of what comes next.
  HWY_INLINE void prefetch() {
    constexpr int kLines = 10;
    constexpr int kProducts = 2 * kMatrixRows * kVectors * kLanes * AmxProduct::kPlaneChannels;
    Lookahead::Cursor ahead = product_.lookahead->take(kLines, kProducts / kLines, this);
    IMPASTO_UNROLL
    for (int line = 0; line < kLines; ++line) ahead.prefetch();

    Lookahead::Cursor weights{next_weights_.data(), Lookahead::kLineBytes};
    const Index lines = std::min(weight_lines_, std::ssize(next_weights_) / Lookahead::kLineBytes);
    for (Index line = 0; line < lines; ++line) weights.prefetch();
    next_weights_ = next_weights_.subspan(lines * Lookahead::kLineBytes);
  }

  template <int kStrip>
  HWY_INLINE void finish(const Strip& strip) const {
    alignas(64) float rows[kVectors][kMatrixRows * kLanes];
    SumMatrix<kStrip, 0>::store(rows[0]);
    if constexpr (kVectors == 2) SumMatrix<kStrip, 1>::store(rows[1]);

    const Sums sums = product_.sums;
    for (int vector = 0; vector < kVectors; ++vector) {
      const int channel = vector * kLanes;
      const Vector bias = load(sums.bias + channel);
      Vector values[kMatrixRows];
      IMPASTO_UNROLL
      for (int pixel = 0; pixel < kMatrixRows; ++pixel)
        values[pixel] = load(&rows[vector][pixel * kLanes]) + bias;
      activate_at(sums.activation, values, channel);
      const auto mask = hn::FirstN(kFloats, std::min(sums.channels - channel, kLanes));
      IMPASTO_UNROLL
      for (int pixel = 0; pixel < kMatrixRows; ++pixel) {
        if (pixel < strip.pixels)
          hn::BlendedStore(values[pixel], mask, kFloats,
                           strip.sums + pixel * sums.patch.column_stride + channel);
      }
    }
  }

  const AmxProduct& product_;
  int strips_;
  std::span<const std::byte> next_weights_;
  Index weight_lines_ = 0;  ///< To prefetch in each step.
};

HWY_FLATTEN void multiply_amx(const AmxProduct& product) {
  if (product.sums.channels <= kLanes) return StripMultiplier<1>(product).run();
  StripMultiplier<2>(product).run();
}

void split_into_planes(Rows<const float> pixels, Index count, int channels, Rows<float> planes) {
  for (int first = 0; first < channels; first += AmxProduct::kPlaneChannels) {
    const auto existing = [&](int channel) HWY_ATTR {
      return hn::FirstN(kFloats, std::clamp(channels - channel, 0, kLanes));
    };
    const auto low = existing(first);
    const auto high = existing(first + kLanes);
    float* plane = planes[first / AmxProduct::kPlaneChannels];
    for (Index pixel = 0; pixel < count; ++pixel) {
      const float* from = pixels[pixel] + first;
      store(round_to_pairs(hn::MaskedLoad(low, kFloats, from), hn::MaskedLoad(high, kFloats, from + kLanes)),
            plane + pixel * kLanes);
    }
  }
}

}  // namespace

void add_amx_routines(Routines& routines) {
  routines.has_amx = has_amx;
  routines.multiply_amx = multiply_amx;
  routines.split_into_planes = split_into_planes;
}
#else
void add_amx_routines(Routines& /*routines*/) {}
#endif

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
