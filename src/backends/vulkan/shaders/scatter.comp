#version 460
// Applies the updates of a `Scatter` to its result, which already holds the data.
#include "common.glsl"
#include "expression.glsl"

PARAMETERS(Indexing);
CONSTANT(10, kType);
CONSTANT(11, kIndexType);
/// The reduction, or `kIdentity` to overwrite.
CONSTANT(12, kCombine);

layout(buffer_reference, scalar, buffer_reference_align = 8) buffer Long { uint64_t v; };

Bits combined(Bits old, Number update) {
  return to_bits(apply(kCombine, Value(from_bits(old, kType)), Value(update), Value(0)).x, kType);
}

/// Combines an element of up to four bytes atomically, through the word that holds it.
void combine_in_word(Address address, Number update) {
  AtomicWord word = AtomicWord(address & ~3ul);
  const int first_bit = 8 * int(address & 3ul);
  const int bits = 8 * size_of(kType);
  for (uint expected = atomicAdd(word.v, 0);;) {
    const uint next = uint(combined(Bits(bitfieldExtract(expected, first_bit, bits)), update));
    if (bitfieldInsert(expected, next, first_bit, bits) == expected) return;
    const uint found = atomicCompSwap(word.v, expected, bitfieldInsert(expected, next, first_bit, bits));
    if (found == expected) return;
    expected = found;
  }
}

/// Adds to a float32 with exchanges. An invocation that displaces another's sum takes it along, so updates of
/// one element merge, where with compare-and-swap all but one would start again.
void add_float(Address address, float update) {
  AtomicWord word = AtomicWord(address);
  for (uint carried = floatBitsToUint(update); carried != 0;)
    carried = atomicExchange(
        word.v, floatBitsToUint(uintBitsToFloat(atomicExchange(word.v, 0)) + uintBitsToFloat(carried)));
}

void main() {
  if (ITEM >= p.items) return;
  const Position position = position_of(ITEM, p.space);
  for (int update = 0; update < p.updates; ++update) {
    int64_t index =
        load_index(p.indices.data, offset_of(position, p.indices) + update * p.index_stride, kIndexType);
    index = clamp(index < 0 ? index + p.axis_extent : index, 0l, int64_t(p.axis_extent - 1));
    const int to = offset_of(position, p.result) + int(index) * p.axis_stride;
    const int from = offset_of(position, p.source) + update * p.update_stride;
    if (kCombine == kIdentity) {
      move_element(p.result.data, to, kType, p.source.data, from, kType);
    } else if (kCombine == kAdd && kType == kFloat32) {
      add_float(element(p.result.data, to, 4), load_float(p.source.data, from, kFloat32));
    } else if (kCombine == kAdd && size_of(kType) == 4) {
      atomicAdd(AtomicWord(element(p.result.data, to, 4)).v, InWord(element(p.source.data, from, 4)).v);
    } else if (size_of(kType) == 8) {
      // 64-bit atomics are optional, so one invocation applies all updates that can reach an element.
      Long target = Long(element(p.result.data, to, 8));
      target.v = combined(target.v, load_number(p.source.data, from, kType));
    } else {
      combine_in_word(element(p.result.data, to, size_of(kType)), load_number(p.source.data, from, kType));
    }
  }
}
