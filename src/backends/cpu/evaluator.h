// Runs bytecode on boxes, for element-wise steps and for the prologues and epilogues of convolutions.
#pragma once

#include "backends/cpu/box.h"

namespace impasto::cpu {

constexpr int kMaxBytecodeInputs = 8;

/// Holds the inputs of a bytecode program, followed by its output.
class BoxList {
 public:
  void add(const Box& box) { boxes_[count_++] = box; }
  std::span<Box> all() { return {boxes_.data(), count_}; }

 private:
  std::array<Box, kMaxBytecodeInputs + 1> boxes_;
  std::size_t count_ = 0;
};

/// Returns bytecode that copies its first input. Instructions can be appended to it.
inline Bytecode copy_bytecode() {
  return {{BytecodeOp::Action::Load, Op::Identity, BytecodeOp::Operand::Input}};
}

/// Runs bytecode that starts with a `Load`, in float32. Boxes whose type or layout cannot be vectorised pass
/// through small buffers. The output may alias an input.
void evaluate(const Microkernels& simd, const Bytecode& bytecode, BoxList& list, Extents extents);

}  // namespace impasto::cpu
