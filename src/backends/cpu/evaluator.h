// Runs chains on boxes: element-wise steps, and what convolutions do on load and on store.
#pragma once

#include "backends/cpu/box.h"

namespace impasto::cpu {

constexpr int kMaxChainInputs = 8;

/// Holds the inputs of a chain and, after them, its output.
class BoxList {
 public:
  void add(const Box& box) { boxes_[count_++] = box; }
  std::span<Box> all() { return {boxes_.data(), count_}; }

 private:
  std::array<Box, kMaxChainInputs + 1> boxes_;
  std::size_t count_ = 0;
};

/// A chain that copies its first input, to which links can be added.
inline Bytecode copying_chain() {
  return {{BytecodeOp::Action::Load, Op::Identity, BytecodeOp::Operand::Input}};
}

/// The chain starts with a `Load`, and computes in float32. Boxes whose type or layout does not suit vectors
/// pass through small buffers. The output may be one of the inputs.
void evaluate(const Routines& simd, const Bytecode& chain, BoxList& list, Extents extents);

}  // namespace impasto::cpu
