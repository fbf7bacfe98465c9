// Copies and changes of layout, which keep every bit, and conversions of bytes and halves.
#include "base/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/movement.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {
namespace {

void copy_rows(Operand from, Rows<float> to, Index rows, Index columns) {
  // For pixels, whole vectors would mostly straddle two cache lines.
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

// Transposing works on quads, the groups of four lanes within which every instruction set shuffles cheaply.

/// The first `lanes` of the quad `i` are written at `to + i * stride`.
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

/// For at least a vector of columns. The last vector steps back, and writes some columns again.
void transpose_to_long_rows(Rows<const float> from, Rows<float> to, Index rows, Index columns) {
  for (Index next = 0; next < columns; next += kLanes) {
    const Index column = std::min(next, columns - kLanes);
    for (Index row = 0; row < rows; row += 4) {
      Vector block[4];
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i) block[i] = load_sixteens<Floats>(from[column + i] + row, 4 * from.stride);
      transpose_squares(kFloats, block);
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (row + i < rows) store(block[i], to[row + i] + column);
      }
    }
  }
}

/// For at least a vector of rows.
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

void widen_bytes(const std::byte* from, float* to, Index count) {
  for (Index at = 0; at < count; at += kLanes) {
    const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const std::uint8_t*>(from + at));
    store_first(hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, bytes)), to + at, count - at);
  }
}

void narrow_to_bytes(const float* from, std::byte* to, Index count) {
  auto* bytes = reinterpret_cast<std::uint8_t*>(to);
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const Vector value = load(from + at);
    const Vector clamped = hn::IfThenElseZero(value > splat(0), hn::Min(value, splat(255)));
    hn::StoreU(hn::DemoteTo(kBytes, hn::ConvertTo(kIntegers, clamped)), kBytes, bytes + at);
  }
  for (; at < count; ++at) bytes[at] = convert<std::uint8_t>(from[at]);
}

void widen_halves(const std::byte* from, float* to, Index count) {
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
  for (Index at = 0; at < count; at += kLanes) store_first(load(halves + at), to + at, count - at);
}

bool narrow_to_halves(const float* from, std::byte* to, Index count) {
  auto* halves = reinterpret_cast<hwy::float16_t*>(to);
  auto overflows = hn::FirstN(kFloats, 0);
  const auto narrow = [&](Vector value, hwy::float16_t* place) HWY_ATTR {
    const Vector size = hn::Abs(value);
    overflows = hn::Or(overflows, hn::And(size >= splat(Half::kOverflow), size < splat(kInfinity)));
    hn::StoreU(hn::DemoteTo(kHalves, value), kHalves, place);
  };
  if (count < kLanes) {
    hwy::float16_t few[kLanes];
    narrow(hn::IfThenElseZero(hn::FirstN(kFloats, count), load(from)), few);
    std::copy_n(few, count, halves);
  } else {
    for (Index at = 0; at + kLanes < count; at += kLanes) narrow(load(from + at), halves + at);
    narrow(load(from + count - kLanes), halves + count - kLanes);
  }
  return hn::AllFalse(kFloats, overflows);
}

}  // namespace

void add_movement_routines(Routines& routines) {
  routines.copy_rows = copy_rows;
  routines.transpose = transpose;
  routines.widen_bytes = widen_bytes;
  routines.narrow_to_bytes = narrow_to_bytes;
  routines.widen_halves = kHasHalves ? widen_halves : nullptr;
  routines.narrow_to_halves = kHasHalves ? narrow_to_halves : nullptr;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
