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
    const uint found = atomicCompSwap(word.v, expected, bitfieldInsert(expected, next, first_bit, bits));
    if (found == expected) return;
    expected = found;
  }
}

void main() {
  if (ITEM >= p.items) return;
  const Position position = position_of(ITEM, p.space);
  for (int update = 0; update < p.updates; ++update) {
    int64_t index = load_index(p.indices.data, offset_of(position, p.indices) + update * p.index_stride, kIndexType);
    index = clamp(index < 0 ? index + p.axis_extent : index, 0l, int64_t(p.axis_extent - 1));
    const int to = offset_of(position, p.result) + int(index) * p.axis_stride;
    const int from = offset_of(position, p.source) + update * p.update_stride;
    if (kCombine == kIdentity) {
      move_element(p.result.data, to, kType, p.source.data, from, kType);
    } else if (size_of(kType) == 8) {
      // 64-bit atomics are optional, so one invocation applies all updates that can reach an element.
      Long target = Long(element(p.result.data, to, 8));
      target.v = combined(target.v, load_number(p.source.data, from, kType));
    } else {
      combine_in_word(element(p.result.data, to, size_of(kType)), load_number(p.source.data, from, kType));
    }
  }
}
