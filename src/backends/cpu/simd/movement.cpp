// Bit-exact copies and transposes of floats, and conversions between float and uint8 or fp16.
#include "base/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/movement.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

void copy_rows(BytecodeInput from, Rows<float> to, Index rows, Index columns) {
  // For rows of at most four floats, full vectors would mostly straddle two cache lines.
  if (columns <= 4 && from.column_stride != 0) {
    using Quad = hn::Full128<float>;
    for (Index row = 0; row < rows; ++row)
      store_first<Quad>(hn::LoadU(Quad(), from.at(row, 0)), to[row], columns);
    return;
  }
  for (Index row = 0; row < rows; ++row) {
    const float* source = from.at(row, 0);
    for (Index column = 0; column < columns; column += kLanes) {
      const Vector value = from.column_stride == 0 ? splat(*source) : load(source + column);
      store_first(value, to[row] + column, columns - column);
    }
  }
}

HWY_INLINE void copy_row(const float* from, float* to, Index columns) {
  for (Index column = 0; column < columns; column += kLanes)
    store_first(load(from + column), to + column, columns - column);
}

void gather_rows(Rows<const float> from, const std::int32_t* indices, Rows<float> to, Index rows,
                 Index columns) {
  const auto index_of = [&](Index row) { return indices != nullptr ? indices[row] : row; };
  // The hardware prefetches neither scattered rows, nor short ones that lie far apart.
  constexpr Index kAhead = 16;
  const auto fetch = [&](Index row) {
    const float* first = from[std::max<Index>(index_of(row), 0)];
    for (Index at = 0; at < columns; at += kLineFloats) __builtin_prefetch(first + at);
    __builtin_prefetch(first + columns - 1);
  };
  for (Index row = 0; row < std::min(kAhead, rows); ++row) fetch(row);
  for (Index row = 0; row < rows; ++row) {
    if (row + kAhead < rows) fetch(row + kAhead);
    if (index_of(row) < 0) {
      std::fill_n(to[row], columns, 0.0F);
    } else {
      copy_row(from[index_of(row)], to[row], columns);
    }
  }
}

void scatter_rows(Rows<const float> from, const std::int32_t* indices, Rows<float> to, Index rows,
                  Index columns) {
  for (Index row = 0; row < rows; ++row) copy_row(from[row], to[indices[row]], columns);
}

// Transposes work on quads: the 128-bit groups of four lanes within which every instruction set shuffles
// cheaply.

/// Stores the first `lanes` lanes of quad `i` at `to + i * stride`.
template <class Tag = Floats>
HWY_INLINE void store_quads(hn::Vec<Tag> vector, float* to, Index stride, Index lanes) {
  constexpr int kQuads = hn::MaxLanes(Tag()) / 4;
  if constexpr (kQuads == 1) {
    store_first<Tag>(vector, to, lanes);
  } else {
    using HalfTag = hn::Half<Tag>;
    store_quads<HalfTag>(hn::LowerHalf(HalfTag(), vector), to, stride, lanes);
    store_quads<HalfTag>(hn::UpperHalf(HalfTag(), vector), to + kQuads / 2 * stride, stride, lanes);
  }
}

/// Transposes when `columns >= kLanes`. The last vector overlaps the previous one, and rewrites some columns.
void transpose_to_long_rows(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  for (Index next = 0; next < columns; next += kLanes) {
    const Index column = std::min(next, columns - kLanes);
    for (Index row = 0; row < rows; row += 4) {
      Vector block[4];
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i)
        block[i] = load_128bit_blocks<Floats>(from[column + i] + row, 4 * from.stride);
      transpose_squares(kFloats, block);
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (row + i < rows) store(block[i], to[row + i] + column);
      }
    }
  }
}

/// Transposes when `rows >= kLanes`.
void transpose_to_short_rows(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  for (Index next = 0; next < rows; next += kLanes) {
    const Index row = std::min(next, rows - kLanes);
    for (Index column = 0; column < columns; column += 4) {
      Vector block[4];
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i) block[i] = load(from[std::min(column + i, columns - 1)] + row);
      if (columns == 3 && to.stride == 3) {
        hn::StoreInterleaved3(block[0], block[1], block[2], kFloats, to[row]);
      } else if (columns == 2 && to.stride == 2) {
        hn::StoreInterleaved2(block[0], block[1], kFloats, to[row]);
      } else {
        transpose_squares(kFloats, block);
        IMPASTO_UNROLL
        for (int i = 0; i < 4; ++i)
          store_quads(block[i], to[row + i] + column, 4 * to.stride, columns - column);
      }
    }
  }
}

void transpose(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  if (columns >= kLanes) return transpose_to_long_rows(from, to, rows, columns);
  if (rows >= kLanes) return transpose_to_short_rows(from, to, rows, columns);
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) to[row][column] = from[column][row];
  }
}

constexpr hn::Rebind<std::uint8_t, Floats> kBytes;
constexpr hn::Rebind<std::int32_t, Floats> kIntegers;

void uint8_to_float(const std::byte* from, float* to, Index count) {
  for (Index at = 0; at < count; at += kLanes) {
    const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const std::uint8_t*>(from + at));
    store_first(hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, bytes)), to + at, count - at);
  }
}

void float_to_uint8(const float* from, std::byte* to, Index count) {
  auto* bytes = reinterpret_cast<std::uint8_t*>(to);
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const Vector value = load(from + at);
    const Vector clamped = hn::IfThenElseZero(value > splat(0), hn::Min(value, splat(255)));
    hn::StoreU(hn::DemoteTo(kBytes, hn::ConvertTo(kIntegers, clamped)), kBytes, bytes + at);
  }
  for (; at < count; ++at) bytes[at] = convert<std::uint8_t>(from[at]);
}

void fp16_to_float(const std::byte* from, float* to, Index count) {
  const auto* fp16 = reinterpret_cast<const hwy::float16_t*>(from);
  for (Index at = 0; at < count; at += kLanes) store_first(load(fp16 + at), to + at, count - at);
}

bool float_to_fp16(const float* from, std::byte* to, Index count) {
  auto* fp16 = reinterpret_cast<hwy::float16_t*>(to);
  auto overflows = hn::FirstN(kFloats, 0);
  const auto narrow = [&](Vector value, hwy::float16_t* place) HWY_ATTR {
    const Vector size = hn::Abs(value);
    overflows = hn::Or(overflows, hn::And(size >= splat(Half::kOverflow), size < splat(kInfinity)));
    hn::StoreU(hn::DemoteTo(kFp16, value), kFp16, place);
  };
  if (count < kLanes) {
    hwy::float16_t few[kLanes];
    narrow(hn::IfThenElseZero(hn::FirstN(kFloats, count), load(from)), few);
    std::copy_n(few, count, fp16);
  } else {
    for (Index at = 0; at + kLanes < count; at += kLanes) narrow(load(from + at), fp16 + at);
    narrow(load(from + count - kLanes), fp16 + count - kLanes);
  }
  return hn::AllFalse(kFloats, overflows);
}

}  // namespace

void add_movement_microkernels(Microkernels& microkernels) {
  microkernels.copy_rows = copy_rows;
  microkernels.gather_rows = gather_rows;
  microkernels.scatter_rows = scatter_rows;
  microkernels.transpose = transpose;
  microkernels.uint8_to_float = uint8_to_float;
  microkernels.float_to_uint8 = float_to_uint8;
  microkernels.fp16_to_float = kHasFp16 ? fp16_to_float : nullptr;
  microkernels.float_to_fp16 = kHasFp16 ? float_to_fp16 : nullptr;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
