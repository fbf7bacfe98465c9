// Loads and stores through device addresses. A type or an access code that is a specialisation constant
// leaves only its own branch.

// These mirror `DataType`.
const int kFloat32 = 0, kFloat16 = 1, kFloat64 = 2, kBool = 3, kInt8 = 4, kInt16 = 5, kInt32 = 6, kInt64 = 7,
          kUInt8 = 8, kUInt16 = 9, kUInt32 = 10, kUInt64 = 11;

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

/// Declares `InName` and `OutName`, which point to one value. An output never overlaps an input.
#define POINTERS(Name, Type, bytes)                                                                    \
  layout(buffer_reference, scalar, buffer_reference_align = bytes) restrict readonly buffer In##Name { \
    Type v;                                                                                            \
  };                                                                                                   \
  layout(buffer_reference, scalar, buffer_reference_align = bytes) writeonly buffer Out##Name { Type v; }

POINTERS(Byte, uint8_t, 1);
POINTERS(Short, uint16_t, 2);
POINTERS(Word, uint, 4);
POINTERS(Word2, uvec2, 8);
POINTERS(Word4, uvec4, 16);
POINTERS(Float, float, 4);
POINTERS(Float2, vec2, 8);
POINTERS(Float4, vec4, 16);
POINTERS(Int4, ivec4, 16);
layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer AtomicWord { uint v; };

int size_of(int type) {
  if (type == kQuadWord) return 16;
  if (type == kFloat64 || type == kInt64 || type == kUInt64) return 8;
  if (type == kFloat32 || type == kInt32 || type == kUInt32) return 4;
  return type == kFloat16 || type == kInt16 || type == kUInt16 ? 2 : 1;
}

/// Returns the address of an element of `bytes` each. The index may be negative.
Address element(Address data, int index, int bytes) {
  return data + Address(int64_t(index) * int64_t(bytes));
}

Bits load_bits(Address address, int bytes) {
  if (bytes == 8) return packUint2x32(InWord2(address).v);
  return Bits(bytes == 4   ? InWord(address).v
              : bytes == 2 ? uint(InShort(address).v)
                           : uint(InByte(address).v));
}

void store_bits(Address address, int bytes, Bits bits) {
  if (bytes == 8) OutWord2(address).v = unpackUint2x32(bits);
  if (bytes == 4) OutWord(address).v = uint(bits);
  if (bytes == 2) OutShort(address).v = uint16_t(uint(bits));
  if (bytes == 1) OutByte(address).v = uint8_t(uint(bits));
}

int64_t load_index(Address data, int offset, int type) {
  const Bits bits = load_bits(element(data, offset, size_of(type)), size_of(type));
  return type == kInt64 ? int64_t(bits) : int64_t(int(uint(bits)));
}

// Overflow in fp16. Twice a float's bits are its magnitude without the sign, and the magnitudes that overflow
// are one interval of those, which infinity follows.
const uint kFirstOverflow = 2u * 0x477FF000u;
const uint kOverflowCount = 2u * 0x7F800000u - kFirstOverflow;
uint nearest_overflow = kOverflowCount;

/// Records whether a finite value is too large for fp16.
void watch_overflow(vec4 values) {
  const uvec4 distances = 2u * floatBitsToUint(values) - kFirstOverflow;
  nearest_overflow = min(nearest_overflow, min(min(distances.x, distances.y), min(distances.z, distances.w)));
}

/// Rounds to fp16 with ties to even, whatever the device's own rounding.
uint half_bits(float value) {
  const uint magnitude = floatBitsToUint(value) & 0x7FFFFFFFu;
  const uint sign_bit = (floatBitsToUint(value) >> 16) & 0x8000u;
  if (magnitude >= 0x47800000u) return sign_bit | (magnitude > 0x7F800000u ? 0x7E00u : 0x7C00u);
  if (magnitude < 0x38800000u) return sign_bit | uint(roundEven(abs(value) * 16777216.0));
  return sign_bit | (magnitude - 0x38000000u + 0xFFFu + ((magnitude >> 13) & 1u)) >> 13;
}

#ifdef FLOAT16
/// Whether the host has given this shader the execution mode RoundingModeRTE for fp16.
FLAG(3, kRoundsToNearest);
#endif

uvec2 pack_halves(vec4 values) {
#ifdef FLOAT16
  if (kRoundsToNearest) return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw)));
#endif
  // Some GPUs round towards zero by default, which would darken a deep network's result. Rounding first
  // leaves them nothing to do. NaN is kept apart, since its bits would carry into the sign.
  const uvec4 bits = floatBitsToUint(values);
  const vec4 rounded = uintBitsToFloat((bits + 0xFFFu + ((bits >> 13) & 1u)) & ~0x1FFFu);
  values = mix(values * INFINITY, rounded, lessThan(abs(values), vec4(65520)));
  return uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
}

vec4 unpack_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

// A convolution takes any fp16 value that is not finite for an overflow, as on CUDA, which needs a third of
// the instructions. This pair of fp16 sums up small fractions of such values, and so stays finite if they all
// are.
uint witness = 0;

/// Records whether any of four values is not finite, if they `count`.
void watch_halves(uvec2 words, bool counts) {
#ifdef FLOAT16
  const f16vec2 fraction = f16vec2(1.0 / 16384);
  const uint sum = packFloat2x16(fma(unpackFloat2x16(words.x), fraction,
                                     fma(unpackFloat2x16(words.y), fraction, unpackFloat2x16(witness))));
#else
  const uint sum = abs(dot(unpack_halves(words), vec4(1))) < INFINITY ? witness : ~0u;
#endif
  witness = counts ? sum : witness;
}

/// Raises the flag if this invocation has seen an overflow. Call it last.
void report_overflow() {
  const bool has_overflowed = nearest_overflow < kOverflowCount || (witness & 0x7C00u) == 0x7C00u ||
                              (witness & 0x7C000000u) == 0x7C000000u;
  if (has_overflowed && launch.overflow != 0) atomicCompSwap(AtomicWord(launch.overflow).v, 0, launch.tag);
}

// The remaining functions take the types of pixels and activations: float32, float16, uint8 and uint16.

float load_float(Address data, int offset, int type) {
  if (type == kFloat32) return InFloat(element(data, offset, 4)).v;
  if (type == kUInt8) return float(uint(InByte(element(data, offset, 1)).v));
  const uint bits = uint(InShort(element(data, offset, 2)).v);
  return type == kFloat16 ? unpackHalf2x16(bits).x : float(bits);
}

/// Converts to an unsigned integer, with saturation. NaN becomes 0.
uint saturated(float value, float limit) { return value > 0 ? uint(min(value, limit)) : 0; }

void store_float(Address data, int offset, int type, float value) {
  if (type == kFloat32) OutFloat(element(data, offset, 4)).v = value;
  if (type == kFloat16) OutShort(element(data, offset, 2)).v = uint16_t(half_bits(value));
  if (type == kUInt16) OutShort(element(data, offset, 2)).v = uint16_t(saturated(value, 65535));
  if (type == kUInt8) OutByte(element(data, offset, 1)).v = uint8_t(saturated(value, 255));
}

/// Returns which of four elements are among the first `count`.
bvec4 first_of_four(int count) { return lessThan(ivec4(0, 1, 2, 3), ivec4(count)); }

/// Loads `count` elements, which is at least 1. The components past those are arbitrary.
vec4 load4(Address data, int offset, int stride, int count, int access) {
  const int type = access & kTypeMask;
  const int mode = access - type;
  if (mode == kBroadcast) return vec4(load_float(data, offset, type));
  if (access == kQuads + kFloat32) return InFloat4(element(data, offset, 4)).v;
  if (access == kQuads + kFloat16) return unpack_halves(InWord2(element(data, offset, 2)).v);
  if (access == kQuads + kUInt8)
    return vec4((uvec4(InWord(element(data, offset, 1)).v) >> uvec4(0, 8, 16, 24)) & 255u);
  if (access == kPairs + kFloat16) {
    const Address address = element(data, offset, 2);
    return unpack_halves(uvec2(InWord(address).v, InWord(address + 4).v));
  }
  vec4 values;
  [[unroll]] for (int i = 0; i < 4; ++i)
    values[i] = load_float(data, offset + min(i, count - 1) * stride, type);
  return values;
}

// These are `load4` in two steps, so that other work can hide the load's latency.

uvec4 fetch4(Address data, int offset, int stride, int count, int access) {
  return access == kQuads + kFloat16 ? InWord2(element(data, offset, 2)).v.xyxy
                                     : floatBitsToUint(load4(data, offset, stride, count, access));
}

vec4 decode4(uvec4 fetched, int access) {
  return access == kQuads + kFloat16 ? unpack_halves(fetched.xy) : uintBitsToFloat(fetched);
}

/// Stores the first `count` of four fp16 values.
void store_halves(Address data, int offset, int stride, int count, int access, uvec2 words) {
  if (count >= 4 && access == kQuads + kFloat16) {
    OutWord2(element(data, offset, 2)).v = words;
    return;
  }
  [[unroll]] for (int pair = 0; pair < 2; ++pair) {
    const Address address = element(data, offset + 2 * pair * stride, 2);
    if (access != kStrided + kFloat16 && count > 2 * pair + 1) {
      OutWord(address).v = words[pair];
    } else {
      if (count > 2 * pair) OutShort(address).v = uint16_t(words[pair]);
      if (count > 2 * pair + 1) OutShort(element(address, stride, 2)).v = uint16_t(words[pair] >> 16);
    }
  }
}

/// Stores the first `count` values, and watches them for overflow.
void store4(Address data, int offset, int stride, int count, int access, vec4 values) {
  const int type = access & kTypeMask;
  if (count >= 4 && access == kQuads + kFloat32) {
    OutFloat4(element(data, offset, 4)).v = values;
  } else if (count >= 4 && access == kQuads + kFloat16) {
    watch_overflow(values);
    OutWord2(element(data, offset, 2)).v = pack_halves(values);
  } else if (count >= 4 && access == kQuads + kUInt8) {
    uint word = 0;
    [[unroll]] for (int i = 0; i < 4; ++i)
      word |= saturated(values[i], 255) << (8 * i);
    OutWord(element(data, offset, 1)).v = word;
  } else if (type == kFloat16) {
    watch_overflow(mix(vec4(0), values, first_of_four(count)));
    store_halves(data, offset, stride, count, access, pack_halves(values));
  } else {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      if (i < count) store_float(data, offset + i * stride, type, values[i]);
    }
  }
}

vec4 load4(Image image, ivec3 pixel, int channel, int access) {
  return load4(image.data, offset_of(pixel, channel, image), image.channel_stride, image.channels - channel,
               access);
}

void store4(Image image, ivec3 pixel, int channel, int access, vec4 values) {
  store4(image.data, offset_of(pixel, channel, image), image.channel_stride, image.channels - channel, access,
         values);
}

/// Copies an element bit for bit, or converts it between float32 and float16.
void move_element(Address to, int to_offset, int to_type, Address from, int from_offset, int from_type) {
  const int bytes = size_of(to_type);
  if (to_type != from_type) {
    const float value = load_float(from, from_offset, from_type);
    if (to_type == kFloat16) watch_overflow(vec4(value));
    store_float(to, to_offset, to_type, value);
  } else if (bytes == 16) {
    OutWord4(element(to, to_offset, 16)).v = InWord4(element(from, from_offset, 16)).v;
  } else {
    store_bits(element(to, to_offset, bytes), bytes, load_bits(element(from, from_offset, bytes), bytes));
  }
}
