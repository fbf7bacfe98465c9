// DFT, lowered to GEMMs with constant matrices. Long lengths are factored by the Cooley-Tukey algorithm. A
// "part" axis holds the real part and, if its extent is 2, the imaginary part.
//
// The GEMMs compute the orthonormal transform, whose values stay near the magnitude of its input. The scale
// that ONNX defines follows as a separate multiplication. That cancels or fuses with the model's own
// normalisation, so unnormalised results, which would overflow fp16, are stored only if the model keeps them.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"

namespace impasto::lowering {
namespace {

/// Describes the first `outputs` bins of a transform. An input that is shorter than `length` is zero-padded.
struct Dft {
  std::int64_t length = 1;
  std::int64_t outputs = 1;
  std::int64_t output_parts = 2;  ///< A value of 1 keeps only the real part.
  bool is_inverse = false;
};

/// Returns `exp(2 pi i * power / length)`. Quarter turns are factored out first, so that the zeros are exact.
std::complex<double> root_of_unity(std::int64_t power, std::int64_t length) {
  constexpr std::array<std::complex<double>, 4> kQuarterTurns{{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}};
  const std::int64_t quarters = 4 * power;
  const double rest = static_cast<double>(quarters % length) / static_cast<double>(length);
  return kQuarterTurns[quarters / length] * std::polar(1.0, rest * std::numbers::pi / 2);
}

/// Returns the real-valued matrices [residue, output part, output, input part, input] of the last stage of
/// `dft`. Matrix `r` computes the outputs `r + k * residues`, and includes their twiddle factors. With one
/// residue it is the whole transform.
Value dft_matrices(const Call& call, const Dft& dft, std::int64_t residues, std::int64_t input_parts,
                   std::int64_t inputs) {
  const std::int64_t outputs = divide_up(dft.outputs, residues);
  const Shape shape{residues, dft.output_parts, outputs, input_parts, inputs};
  Tensor& table =
      call.plan().tables[fmt::format("DFT {} {} {}", dft.length, dft.is_inverse, to_string(shape))];
  if (table.count() > 0) return call.builder().constant(table);

  table = call.builder().new_tensor(DataType::Float32, shape);
  const std::int64_t radix = dft.length / residues;
  const double gain = 1 / std::sqrt(static_cast<double>(radix));
  const Strides strides = dense_strides(shape);
  for (std::int64_t output = 0; output < residues * outputs; ++output) {
    float* row = &table.values<float>()[output % residues * strides[0] + output / residues * strides[2]];
    for (std::int64_t input = 0; input < inputs; ++input) {
      const std::complex<double> root = gain * root_of_unity(input * output % dft.length, dft.length);
      const auto cosine = static_cast<float>(root.real());
      const auto sine = static_cast<float>(dft.is_inverse ? root.imag() : -root.imag());
      const std::array<std::array<float, 2>, 2> rotation{{{cosine, -sine}, {sine, cosine}}};
      for (std::int64_t to = 0; to < dft.output_parts; ++to) {
        for (std::int64_t from = 0; from < input_parts; ++from)
          row[to * strides[1] + from * strides[3] + input] = rotation[to][from];
      }
    }
  }
  return call.builder().constant(table);
}

/// Returns the radix of the last stage, or the whole length if one GEMM is faster than two. A stage costs a
/// pass over memory, which takes about as long as a GEMM of length 40.
std::int64_t last_radix(std::int64_t length) {
  constexpr std::int64_t kMaxDirectLength = 96;
  constexpr std::int64_t kMaxRadix = 32;  // The matrices of a stage have 4 * length * radix elements.
  std::int64_t best = length;
  for (std::int64_t radix = 2; length > kMaxDirectLength && radix * radix <= length; ++radix) {
    if (length % radix == 0 && (radix <= kMaxRadix || best == length)) best = radix;
  }
  return best;
}

/// Returns the whole transform as one matrix [output part, output, input part and input].
Value dft_matrix(const Call& call, const Dft& dft, const Value& signals) {
  return merge_with_next(pick(dft_matrices(call, dft, 1, signals.shape[1], signals.shape[2]), 0, 0), 2);
}

/// Transforms [outer, part, input, inner] into [outer, part, output, inner]. The matrices are the left
/// operand, so that the inner axis, such as an image's channels, needs no transposition. With `feeds_stage`,
/// the parts of each output are stored together, as the next stage reads them.
Value transform_columns(const Call& call, const Value& x, const Dft& dft, bool feeds_stage = false) {
  const auto [outer, parts, inputs, inner] = std::array{x.shape[0], x.shape[1], x.shape[2], x.shape[3]};
  const std::int64_t radix = last_radix(dft.length);
  if (radix == dft.length) {
    const Value matrix = move_axis(dft_matrix(call, dft, x), 0, feeds_stage ? 1 : 0);
    const Value product = matmul(merge_with_next(contiguous(matrix), 0), merge_with_next(contiguous(x), 1));
    return move_axis(split_axis(product, 1, matrix.shape[0], matrix.shape[1]), 1, feeds_stage ? 2 : 1);
  }

  // The first stage transforms every radix-th input, for each of the radix offsets.
  const std::int64_t residues = dft.length / radix;
  const Value padded = contiguous(pad_axis(x, 2, 0, round_up(inputs, radix) - inputs));
  const Value partial =
      transform_columns(call, reshape(padded, {outer, parts, divide_up(inputs, radix), radix * inner}),
                        {residues, residues, 2, dft.is_inverse}, true);
  const Value columns =
      reshape(contiguous(transpose(partial, {0, 2, 1, 3})), {outer, residues, 2 * radix, inner});

  // The last stage writes the outputs of each residue straight to their interleaved positions.
  const std::int64_t outputs = divide_up(dft.outputs, residues);
  const std::int64_t rows = dft.output_parts * outputs;
  const Value matrices = reshape(dft_matrices(call, dft, residues, 2, radix), {residues, rows, 2 * radix});
  const Value result = call.builder().allocate(DataType::Float32, {outer, rows, residues, inner});
  call.builder().emit(MatMul{broadcast(matrices, {outer, residues, rows, 2 * radix}), columns,
                             permuted(result, {0, 2, 1, 3})});
  return slice(reshape(result, {outer, dft.output_parts, outputs * residues, inner}), 2, 0, dft.outputs);
}

/// Transforms [outer, part, input, 1] in one GEMM with the matrix on the right, which lowers to a
/// convolution.
Value transform_rows(const Call& call, const Value& x, const Dft& dft) {
  const Value matrix = transpose(merge_with_next(dft_matrix(call, dft, x), 0), {1, 0});
  const Value rows = reshape(contiguous(x), {x.shape[0], matrix.shape[0]});
  return reshape(matmul(rows, matrix), {x.shape[0], dft.output_parts, dft.outputs, 1});
}

/// Transforms `axis` of a tensor whose last axis holds the parts. The other axes keep their memory order
/// around it, unless too few elements lie inside it to vectorise.
Value orthonormal_dft(const Call& call, const Value& x, int axis, const Dft& dft) {
  constexpr std::int64_t kMinColumns = 16;
  const int part_axis = x.rank() - 1;
  AxisOrder order = memory_order(x);
  std::erase(order, part_axis);
  auto position = static_cast<int>(std::ranges::find(order, axis) - order.begin());
  std::erase(order, axis);
  const Shape others = permuted(x, order).shape;
  const int count = static_cast<int>(others.size());
  const bool is_narrow = span_of(others, position, count) < kMinColumns;
  const bool uses_rows = is_narrow && last_radix(dft.length) == dft.length;
  if (is_narrow) position = uses_rows ? count : 0;
  order.insert(order.begin() + position, {part_axis, axis});

  const Value ordered = contiguous(transpose(x, order));
  const Value signals = reshape(ordered, {span_of(others, 0, position), x.shape.back(), x.shape[axis],
                                          span_of(others, position, count)});
  Shape shape = ordered.shape;
  shape[position] = dft.output_parts;
  shape[position + 1] = dft.outputs;
  const Value spectra =
      uses_rows ? transform_rows(call, signals, dft) : transform_columns(call, signals, dft);
  return transpose(reshape(spectra, shape), inverse(order));
}

/// Strips the multiplications by constants that produced `x`, and returns the product of those constants.
/// They are the scale of an earlier transform, and the model's normalisation.
double strip_scale(Value& x) {
  const Program& program = x.builder->program();
  double scale = 1;
  while (const auto* scaling = std::get_if<Elementwise>(x.builder->writer_of(x))) {
    if (scaling->expr.instructions.size() != 1 || scaling->inputs.size() != 1) break;
    const auto& [op, arguments] = scaling->expr.instructions[0];
    const View& source = scaling->inputs[0];
    if ((op != Op::Mul && op != Op::Div) || arguments[1].kind != ExprArg::Kind::Number ||
        source.type != DataType::Float32 || !program.is_whole(x)) {
      break;
    }
    const std::optional<View> unscaled = reindexed(source, scaling->output, x);
    if (!unscaled) break;
    x = x.with(*unscaled);
    scale *= op == Op::Mul ? arguments[1].number : 1 / arguments[1].number;
  }
  return scale;
}

/// Returns the weight of each bin of a one-sided spectrum: 2, since it also stands for its conjugate, or 1 if
/// it is its own conjugate.
Value bin_multiplicities(ProgramBuilder& builder, std::int64_t bins, std::int64_t length) {
  Tensor counts = builder.new_tensor(DataType::Float32, {bins});
  for (std::int64_t bin = 0; bin < bins; ++bin) counts.values<float>()[bin] = 2 * bin % length == 0 ? 1 : 2;
  return builder.constant(counts);
}

Value fourier_transform(const Call& call) {
  constexpr std::int64_t kMaxLength = 1 << 24;
  Value x = to_float32(call.input(0));
  require_rank(x, 2);
  const std::int64_t parts = x.shape.back();
  if (parts != 1 && parts != 2) fail("the last axis of its input has {} parts, not 1 or 2", parts);
  const int axis = call.has_input(2) ? resolve_axis(read_scalar<std::int64_t>(call.input(2)), x.rank())
                                     : call.axis(x.rank(), call.opset() < 20 ? 1 : -2);
  if (axis == x.rank() - 1)
    fail("it cannot transform the last axis, which holds the real and imaginary parts");

  const bool is_inverse = call.flag("inverse");
  const bool is_onesided = call.flag("onesided");
  const bool has_real_output = is_inverse && is_onesided;
  const std::int64_t length = call.has_input(1) ? read_scalar<std::int64_t>(call.input(1))
                              : has_real_output ? 2 * (x.shape[axis] - 1)
                                                : x.shape[axis];
  if (length < 1 || length > kMaxLength) fail("its length is {}, outside 1 to {}", length, kMaxLength);
  const std::int64_t bins = length / 2 + 1;
  const Dft dft{length, is_onesided && !is_inverse ? bins : length, has_real_output ? 1 : 2, is_inverse};
  if (x.count() == 0) {
    x.shape[axis] = dft.outputs;
    x.shape.back() = dft.output_parts;
    return filled(call.builder(), call.input(0).type, x.shape, 0);
  }

  const double scale = strip_scale(x) * std::pow(static_cast<double>(length), is_inverse ? -0.5 : 0.5);
  x = slice(x, axis, 0, std::min(x.shape[axis], has_real_output ? bins : length));
  if (has_real_output)
    x = x * along_axis(bin_multiplicities(call.builder(), x.shape[axis], length), axis, x.rank());
  // The model's own factor was rounded to float32, so a product this near to 1 is meant to be 1.
  const bool cancels = std::abs(scale - 1) < 2e-7;
  return cast(orthonormal_dft(call, x, axis, dft) * (cancels ? 1 : scale), call.input(0).type);
}

constexpr auto kFourierOperators = std::to_array<Operator>({
    {"DFT", 17, 2, "axis inverse onesided", fourier_transform},
    {"DFT", 20, 3, "inverse onesided", fourier_transform},
});

}  // namespace

Operators fourier_operators() { return kFourierOperators; }

}  // namespace impasto::lowering
