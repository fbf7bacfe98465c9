// The compute type of a shader that is built for several: `Number`, and its vector `Value`. Conversions
// between it and stored elements follow `convert` in base/elements.h.
#if defined(FLOAT64)
#define Number double
#define Value dvec4
#elif defined(INT64)
#define Number int64_t
#define Value i64vec4
#define INTEGERS
#elif defined(UINT64)
#define Number uint64_t
#define Value u64vec4
#define INTEGERS
#else
#define Number float
#define Value vec4
#define FLOAT32
#endif

// Only the float64 shaders may use `double`, which many GPUs lack, so the others convert its bits.

float float64_to_float(Bits bits) {
  const int exponent = int(uint(bits >> 52) & 0x7FFu) - 1023;
  const Bits fraction = bits & 0xFFFFFFFFFFFFFul;
  float magnitude = exponent == 1024 && fraction != 0 ? NOT_A_NUMBER : exponent > 0 ? INFINITY : 0;
  if (exponent > -127 && exponent < 128)
    magnitude = ldexp(ldexp(float(fraction | (1ul << 52)), -52), exponent);
  return bits >> 63 != 0 ? -magnitude : magnitude;
}

Bits float_to_float64(float value) {
  const uint bits = floatBitsToUint(value);
  const uint exponent = (bits >> 23) & 255u;
  const Bits sign_bit = Bits(bits >> 31) << 63;
  if (exponent == 0) return sign_bit;
  return sign_bit | Bits(exponent == 255u ? 2047u : exponent + 896u) << 52 | Bits(bits & 0x7FFFFFu) << 29;
}

bool is_float(int type) { return type <= kFloat64; }
bool is_unsigned(int type) { return type >= kUInt8; }

#ifdef FLOAT64
#define Real double
#else
#define Real float
#endif

/// Converts to an integer type, with saturation. NaN becomes 0.
Bits saturated_bits(Real value, int type) {
  const Bits highest = ~0ul >> (64 - 8 * size_of(type) + int(!is_unsigned(type)));
  if (value >= Real(highest)) return highest;
  if (value > 0) return Bits(value);
  if (is_unsigned(type) || !(value < 0)) return 0ul;
  return value > Real(int64_t(~highest)) ? Bits(int64_t(value)) : ~highest;
}

Number from_real(Real value) {
#if defined(INT64)
  return Number(saturated_bits(value, kInt64));
#elif defined(UINT64)
  return saturated_bits(value, kUInt64);
#else
  return value;
#endif
}

Number from_bits(Bits bits, int type) {
  if (type == kFloat32) return from_real(uintBitsToFloat(uint(bits)));
  if (type == kFloat16) return from_real(unpackHalf2x16(uint(bits)).x);
#ifdef FLOAT64
  if (type == kFloat64) return uint64BitsToDouble(bits);
#else
  if (type == kFloat64) return from_real(float64_to_float(bits));
#endif
  if (type == kUInt64) return Number(bits);
  if (type == kInt64) return Number(int64_t(bits));
  if (type == kBool || is_unsigned(type)) return Number(uint(bits));
  return Number(bitfieldExtract(int(uint(bits)), 0, 8 * size_of(type)));
}

Bits to_bits(Number value, int type) {
  if (type == kFloat32) return Bits(floatBitsToUint(float(value)));
  if (type == kFloat16) {
    watch_overflow(vec4(value));
    return Bits(half_bits(float(value)));
  }
#ifdef FLOAT64
  if (type == kFloat64) return doubleBitsToUint64(value);
#else
  if (type == kFloat64) return float_to_float64(float(value));
#endif
  if (type == kBool) return Bits(!(value == 0));
#ifdef INTEGERS
  return Bits(value);
#else
  return saturated_bits(value, type);
#endif
}

Number load_number(Address data, int offset, int type) {
  return from_bits(load_bits(element(data, offset, size_of(type)), size_of(type)), type);
}

void store_number(Address data, int offset, int type, Number value) {
  store_bits(element(data, offset, size_of(type)), size_of(type), to_bits(value, type));
}

/// `load_value` and `store_value` extend `load4` and `store4` to every type.
Value load_value(Address data, int offset, int stride, int count, int access) {
  const int type = access & kTypeMask;
#ifdef FLOAT32
  if (type <= kFloat16 || type == kUInt8) return load4(data, offset, stride, count, access);
#endif
  Value values;
  [[unroll]] for (int i = 0; i < 4; ++i)
    values[i] = load_number(data, offset + min(i, count - 1) * stride, type);
  return values;
}

void store_value(Address data, int offset, int stride, int count, int access, Value values) {
  const int type = access & kTypeMask;
#ifdef FLOAT32
  if (type <= kFloat16 || type == kUInt8) {
    store4(data, offset, stride, count, access, values);
    return;
  }
#endif
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (i < count) store_number(data, offset + i * stride, type, values[i]);
  }
}
