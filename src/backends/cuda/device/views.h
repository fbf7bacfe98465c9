// Views as kernel arguments, and the index arithmetic from a thread's number to an element.
#pragma once

#include <algorithm>

#include "backends/backend.h"
#include "base/arithmetic.h"
#include "base/half.h"

namespace impasto::cuda {

/// Divides by multiplying with a reciprocal, like CUTLASS's `FastDivmod`. It is exact while dividend times
/// divisor is below 2^64.
struct Divisor {
  Divisor() = default;
  explicit Divisor(std::int64_t divisor) : value(divisor), reciprocal(~std::uint64_t{0} / divisor + 1) {}

#ifdef __CUDACC__
  /// Replaces `dividend` by the quotient, and returns the remainder.
  __device__ std::int64_t divmod(std::int64_t& dividend) const {
    const std::int64_t whole = dividend;
    if (value != 1) dividend = static_cast<std::int64_t>(__umul64hi(dividend, reciprocal));
    return whole - dividend * value;
  }
#endif

  std::int64_t value = 1;
  std::uint64_t reciprocal = 0;
};

/// A faster `Divisor` for dividends below 2^31: the kernels' form of a `FastDivisor`.
struct SmallDivisor {
  SmallDivisor() = default;
  explicit SmallDivisor(std::int64_t divisor) {
    const FastDivisor fast(divisor);
    value = fast.value;
    shift = fast.shift;
    multiplier = fast.multiplier;
  }

#ifdef __CUDACC__
  __device__ int divmod(int& dividend) const {
    const int whole = dividend;
    dividend = static_cast<int>((__umulhi(whole, multiplier) + whole) >> shift);
    return whole - dividend * value;
  }
#endif

  int value = 1;
  unsigned shift = 0;
  unsigned multiplier = 1;
};

/// The positions of a shape, numbered in row-major order.
struct IndexSpace {
  IndexSpace() = default;
  explicit IndexSpace(const Shape& shape)
      : rank(static_cast<int>(shape.size())), count(element_count(shape)) {
    std::transform(shape.begin(), shape.end(), extents, [](std::int64_t extent) { return Divisor(extent); });
  }

  int rank = 0;
  std::int64_t count = 1;
  Divisor extents[kMaxRank];
};

struct StridedRef {
  StridedRef() = default;
  StridedRef(const Dispatch& dispatch, const View& view) : data(dispatch.address(view)), type(view.type) {
    std::copy(view.strides.begin(), view.strides.end(), strides);
  }

  std::byte* data = nullptr;
  DataType type = DataType::Float32;
  std::int64_t strides[kMaxRank]{};
};

#ifdef __CUDACC__
/// Returns the element offset of the position `index` under `strides`.
__device__ inline std::int64_t offset_of(const IndexSpace& space, std::int64_t index,
                                         const std::int64_t* strides) {
  std::int64_t offset = 0;
#pragma unroll 1
  for (int axis = space.rank - 1; axis > 0; --axis)
    offset += space.extents[axis].divmod(index) * strides[axis];
  return offset + index * strides[0];
}
#endif

/// The device side of `Dispatch::overflow`.
struct OverflowFlag {
  OverflowFlag() = default;
  explicit OverflowFlag(const Dispatch& dispatch)
      : word(dispatch.overflow.buffer != nullptr ? reinterpret_cast<unsigned*>(dispatch.overflow.address())
                                                 : nullptr),
        tag(dispatch.tag) {}

#ifdef __CUDACC__
  __device__ void raise() const {
    if (word != nullptr && *word == 0) *word = tag;
  }

  /// Raises the flag if `value` overflows when it is stored as `type`. An infinity does not count as an
  /// overflow.
  __device__ void watch(DataType type, float value) const {
    if (type == DataType::Float16 && fabsf(value) >= Half::kOverflow && isfinite(value)) raise();
  }

  template <int Count>
  __device__ void watch(DataType type, const float (&values)[Count]) const {
    float max_abs = 0;
#pragma unroll
    for (const float value : values) max_abs = fmaxf(max_abs, fabsf(value));
    if (max_abs < Half::kOverflow) return;
    max_abs = 0;
#pragma unroll
    for (const float value : values) max_abs = fmaxf(max_abs, isfinite(value) ? fabsf(value) : 0);
    watch(type, max_abs);
  }
#endif

  unsigned* word = nullptr;
  unsigned tag = 1;
};

/// Returns whether each line along the last axis is contiguous, and starts at a multiple of `width` elements.
inline bool has_aligned_lines(const View& view, int width) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % width != 0) return false;
  }
  return view.strides.back() == 1 && view.offset % width == 0;
}

/// Returns whether the last axis consists of aligned runs of `width` contiguous elements.
inline bool has_runs(const View& view, int width) {
  return has_aligned_lines(view, width) && view.shape.back() % width == 0;
}

/// Returns whether the view is float32 or float16, and its last axis consists of aligned vectors of `width`.
inline bool has_vectors(const View& view, int width) {
  return (view.type == DataType::Float32 || view.type == DataType::Float16) && has_runs(view, width);
}

/// Returns whether `type` is one of the pixel types, which the fast kernels read and write.
constexpr bool is_pixel_type(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::UInt8 ||
         type == DataType::UInt16;
}

/// The elements in the widest vector access, which is 16 bytes of fp16.
constexpr int kVectorWidth = 8;

/// A view of [batch, row, column, channel].
struct ImageRef {
  ImageRef() = default;
  ImageRef(const Dispatch& dispatch, const View& view)
      : data(dispatch.address(view)),
        batch_stride(view.strides[Batch]),
        row_stride(view.strides[Row]),
        column_stride(view.strides[Column]),
        channel_stride(view.strides[Channel]),
        type(view.type),
        is_vectorized(has_vectors(view, kVectorWidth)),
        has_quads(has_vectors(view, 4)) {}

  IMPASTO_PORTABLE std::int64_t offset(int image, int row, int column, int channel) const {
    return image * batch_stride + row * row_stride + column * column_stride + channel * channel_stride;
  }

  std::byte* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t channel_stride = 0;
  DataType type = DataType::Float32;
  bool is_vectorized = false;  ///< Whether the channels are aligned vectors of `kVectorWidth`.
  bool has_quads = false;      ///< Whether the channels are aligned vectors of four.
};

}  // namespace impasto::cuda
