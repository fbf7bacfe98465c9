// What every shader includes first: the extensions, the index of its work, and integer helpers.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#ifdef FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#endif

// SignedZeroInfNanPreserve for 32-bit floats. Without it, a driver may assume that masks are finite.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#include "parameters.h"

#define PARAMETERS(Type) \
  layout(binding = 0, scalar) uniform ParameterBlock { Type p; }
/// Declares a specialisation constant. The host sets it by its name, so its ID need only be unique.
#define CONSTANT(id, name) layout(constant_id = id) const int name = 1
#define FLAG(id, name) layout(constant_id = id) const bool name = false
// The host sets the first of such a row of constants by its name, and the others by their consecutive IDs.
#define FOUR_CONSTANTS(id, name) \
  CONSTANT(id, name##0);         \
  CONSTANT(id + 1, name##1);     \
  CONSTANT(id + 2, name##2);     \
  CONSTANT(id + 3, name##3)
#define FOUR(name) name##0, name##1, name##2, name##3

layout(push_constant, scalar) uniform PushBlock { PushConstants launch; };

// The host gives the ID 0 the value of `kThreads`.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int kThreads = kDefaultThreads;
/// An upper bound on the number of axes in an `IndexSpace`.
CONSTANT(2, kRank);

#define THREAD int(gl_LocalInvocationIndex)
#define GROUP (launch.first_group + int(gl_WorkGroupID.x))
#define ITEM (GROUP * kThreads + THREAD)

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

// These divide numbers that are not negative. Signed division by a constant takes three times the
// instructions.
int udiv(int value, int divisor) { return int(uint(value) / uint(divisor)); }
int umod(int value, int divisor) { return int(uint(value) % uint(divisor)); }

/// Divides `value` in place, and returns the remainder.
int take_digit(inout int value, Divisor divisor) {
  uint high, low;
  umulExtended(uint(value), divisor.multiplier, high, low);
  const int quotient = int((high + uint(value)) >> divisor.shift);
  const int remainder = value - quotient * divisor.value;
  value = quotient;
  return remainder;
}

struct Position {
  int at[kMaxRank];
};

Position position_of(int index, IndexSpace space) {
  Position position;
  [[unroll]] for (int axis = 0; axis < kRank - 1; ++axis)
    position.at[axis] = take_digit(index, space.extents[axis]);
  position.at[kRank - 1] = index;
  return position;
}

int offset_of(Position position, Strided view) {
  int offset = 0;
  [[unroll]] for (int axis = 0; axis < kRank; ++axis)
    offset += position.at[axis] * view.strides[axis];
  return offset;
}

/// A pixel is an ivec3 of (column, row, batch).
int offset_of(ivec3 pixel, int channel, Image image) {
  return pixel.z * image.batch_stride + (pixel.y >> image.upsample_shift) * image.row_stride +
         (pixel.x >> image.upsample_shift) * image.column_stride + channel * image.channel_stride;
}

// These mirror `Border`.
const int kConstantBorder = 0, kEdgeBorder = 1, kReflectBorder = 2, kSymmetricBorder = 3, kWrapBorder = 4;

/// Returns the remainder of floor division. GLSL leaves `%` undefined for negative operands.
int modulo(int value, int divisor) { return value >= 0 ? value % divisor : divisor - 1 - ~value % divisor; }

/// Maps a position into `[0, extent)`, or to -1 where it reads the padding constant.
int resolve_border(int position, int extent, int border) {
  if (border == kConstantBorder) return uint(position) < uint(extent) ? position : -1;
  if (border == kEdgeBorder) return clamp(position, 0, extent - 1);
  if (uint(position) < uint(extent)) return position;
  if (border == kWrapBorder || extent == 1) return modulo(position, extent);
  const int repeats_edge = int(border == kSymmetricBorder);
  const int period = 2 * (extent - 1 + repeats_edge);
  const int folded = modulo(position, period);
  return folded < extent ? folded : period - repeats_edge - folded;
}

#include "memory.glsl"
