#include "backends/cpu/evaluator.h"

#include <numeric>

namespace impasto::cpu {
namespace {

bool is_operand(const Box& box) { return box.type == DataType::Float32 && (box.strides[2] | 1) == 1; }

BytecodeInput as_operand(const Box& box) { return {box.floats(), box.strides[1], box.strides[2]}; }

void evaluate_piece(const Microkernels& simd, const Bytecode& bytecode, std::span<const Box> boxes,
                    const Extents& origin, Index rows, Index columns) {
  alignas(64) float buffers[kMaxBytecodeInputs + 1][kBufferFloats + kLineFloats];
  int buffers_used = 0;
  const auto take_buffer = [&] {
    return Box::of(buffers[buffers_used++], {0, round_up(columns, kLineFloats), 1});
  };

  BytecodeInput operands[kMaxBytecodeInputs];
  for (std::size_t i = 0; i + 1 < boxes.size(); ++i) {
    Box input = boxes[i].from(origin[0], origin[1], origin[2]);
    if (!is_operand(input)) {
      const Box buffer = take_buffer();
      copy_2d(simd, input, buffer, rows, columns);
      input = buffer;
    }
    operands[i] = as_operand(input);
  }

  const Box output = boxes.back().from(origin[0], origin[1], origin[2]);
  const Box result = output.has_rows() ? output : take_buffer();
  simd.run_bytecode(bytecode, operands, result.rows(), rows, columns);
  if (!output.has_rows()) copy_2d(simd, result, output, rows, columns);
}

bool is_plain_copy(const Bytecode& bytecode, std::span<const Box> boxes) {
  if (bytecode.size() > 1 || bytecode[0].operand != BytecodeOp::Operand::Input) return false;
  const DataType from = boxes[bytecode[0].input].type;
  const DataType to = boxes.back().type;
  return from == to || from == DataType::Float32 || to == DataType::Float32;
}

void evaluate_boxes(const Microkernels& simd, const Bytecode& bytecode, std::span<Box> boxes,
                    Extents extents) {
  arrange_axes(boxes, extents, simd.lanes, static_cast<int>(bytecode.size()) + 2);
  const bool direct = boxes.back().has_rows() && std::ranges::all_of(boxes, is_operand);
  for (Index slice = 0; slice < extents[0]; ++slice) {
    const auto piece = [&](Index row, Index column, Index rows, Index columns) {
      evaluate_piece(simd, bytecode, boxes, {slice, row, column}, rows, columns);
    };
    if (direct) {
      piece(0, 0, extents[1], extents[2]);
    } else {
      for_each_piece(extents[1], extents[2], true, piece);
    }
  }
}

constexpr Index kMaxJoinedFloats = 256;

bool is_by_channel(const Box& box, const Extents& extents) {
  return box.has_rows() && box.strides[1] == 0 && (box.strides[0] == 0 || extents[0] == 1);
}

/// Returns how many pixels to treat as one, so that their channels fill whole vectors. That pays only where
/// per-channel operands are all that keeps the last two axes from coalescing.
Index pixels_to_join(std::span<const Box> boxes, const Extents& extents, int lanes) {
  const Index channels = extents[2];
  if (channels < 2 || (channels & (lanes - 1)) == 0) return 1;
  bool needed = false;
  for (const Box& box : boxes) {
    if (box.strides[1] == box.strides[2] * channels) continue;
    if (!is_by_channel(box, extents)) return 1;
    needed = true;
  }
  const Index pixels = lanes / std::gcd(channels, Index{lanes});
  return needed && pixels * channels <= kMaxJoinedFloats && extents[1] >= 4 * pixels ? pixels : 1;
}

void evaluate_joined(const Microkernels& simd, const Bytecode& bytecode, std::span<const Box> boxes,
                     const Extents& extents, Index pixels) {
  const auto [slices, rows, channels] = extents;
  alignas(64) float repeated[kMaxBytecodeInputs][kMaxJoinedFloats + kLineFloats];
  BoxList joined;
  BoxList rest;
  for (int used = 0; Box box : boxes) {
    if (is_by_channel(box, extents)) {
      simd.copy_rows(as_operand(box), {repeated[used], channels}, pixels, channels);
      box = Box::of(repeated[used++], {0, 0, 1});
    }
    rest.add(box.from(0, rows - rows % pixels, 0));
    box.strides[1] *= pixels;
    joined.add(box);
  }
  evaluate_boxes(simd, bytecode, joined.all(), {slices, rows / pixels, pixels * channels});
  if (rows % pixels != 0) evaluate_boxes(simd, bytecode, rest.all(), {slices, 1, rows % pixels * channels});
}

}  // namespace

void evaluate(const Microkernels& simd, const Bytecode& bytecode, BoxList& list, Extents extents) {
  const std::span<Box> boxes = list.all();
  if (is_plain_copy(bytecode, boxes)) return copy_box(simd, boxes[bytecode[0].input], boxes.back(), extents);
  if (const Index pixels = pixels_to_join(boxes, extents, simd.lanes); pixels > 1) {
    return evaluate_joined(simd, bytecode, boxes, extents, pixels);
  }
  evaluate_boxes(simd, bytecode, boxes, extents);
}

}  // namespace impasto::cpu
