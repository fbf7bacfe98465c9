#version 460
// Copies rows of bytes between any two addresses: of our buffers, of mapped host memory, or of the host
// application's buffers, whose handles we do not have.
#include "common.glsl"

PARAMETERS(CopyRows);

void main() {
  int row = ITEM;
  if (row >= p.items) return;
  const Bits start = Bits(p.item_bytes) * take_digit(row, p.row_items);
  const Address to = p.to + row * p.to_pitch + start;
  const Address from = p.from + row * p.from_pitch + start;
  const uint bytes = uint(min(p.row_bytes - start, Bits(p.item_bytes)));
  const uint misalignment = uint(to | from) | bytes;
  if (misalignment % 16 == 0) {
    OutWord4(to).v = InWord4(from).v;
  } else if (misalignment % 4 == 0) {
    for (uint i = 0; i < bytes; i += 4) OutWord(to + i).v = InWord(from + i).v;
  } else {
    for (uint i = 0; i < bytes; ++i) OutByte(to + i).v = InByte(from + i).v;
  }
}
