#include "runtime/tiles/global_reduction.h"

#include <algorithm>
#include <limits>

#include "base/elements.h"

namespace impasto::tiles {
namespace {

constexpr ExprArg kFirst{ExprArg::Kind::Input, 0};
constexpr ExprArg kSecond{ExprArg::Kind::Input, 1};
constexpr ExprArg kThird{ExprArg::Kind::Input, 2};

/// The minimum epsilon of a norm, which keeps the scale of a constant tile finite.
constexpr float kMinEpsilon = 1e-20F;

View allocate_like(Program& program, const View& view, DataType type) {
  return program.allocate(type, view.shape, memory_order(view));
}

/// Appends an element-wise step whose expression `write` builds. The first input is an accumulator, whose
/// type the step computes in.
template <class Write>
View compute(Program& program, const std::string& name, std::vector<View> inputs, const View& output,
             const Write& write) {
  Elementwise map{.arithmetic = inputs[0].type, .inputs = std::move(inputs), .output = output};
  for (View& input : map.inputs) input = broadcast(input, output.shape);
  write(map.expr);
  program.steps.push_back({std::move(map), name});
  return output;
}

/// Appends the steps that compute a norm's scale and shift from its accumulators, which hold the mean and the
/// mean square plus epsilon.
void finalize_norm(Program& program, const std::string& name, const NormScaleShift& factors, const View& mean,
                   const View& square) {
  const auto scale = [&](Expr& f) {
    const ExprArg variance = f.add(Op::Sub, kSecond, f.add(Op::Mul, kFirst, kFirst));
    return f.add(Op::Div, kThird,
                 f.add(Op::Sqrt, f.add(Op::Max, variance, ExprArg::constant(factors.epsilon))));
  };
  compute(program, name, {mean, square, factors.gamma}, factors.scale, scale);
  compute(program, name, {mean, square, factors.gamma, factors.beta}, factors.shift,
          [&](Expr& f) { f.add(Op::Sub, ExprArg::input(3), f.add(Op::Mul, kFirst, scale(f))); });
}

/// Adds a tile's moments to a norm's accumulators. With gamma 1 and beta 0, the tile's mean and variance can
/// be recovered from its scale and shift.
std::vector<View> accumulate_norm(Program& tile, const std::string& name, const NormScaleShift& factors,
                                  const std::vector<View>& accumulators, ExprArg fraction) {
  const auto add = [&](const View& accumulator, const auto& moment) {
    return compute(tile, name, {accumulator, factors.scale, factors.shift},
                   allocate_like(tile, accumulator, accumulator.type),
                   [&](Expr& f) { f.add(Op::Add, kFirst, f.add(Op::Mul, moment(f), fraction)); });
  };
  const auto mean = [](Expr& f) { return f.add(Op::Neg, f.add(Op::Div, kThird, kSecond)); };
  const auto square = [](Expr& f) {
    const ExprArg numerator = f.add(Op::Add, f.add(Op::Mul, kThird, kThird), ExprArg::constant(1));
    return f.add(Op::Div, numerator, f.add(Op::Mul, kSecond, kSecond));
  };
  return {add(accumulators[0], mean), add(accumulators[1], square)};
}

Reduce::Kind kind_of(const Primitive& reduction) {
  const auto* reduce = std::get_if<Reduce>(&reduction);
  return reduce != nullptr ? reduce->kind : Reduce::Kind::Sum;
}

Op combine_op_of(Reduce::Kind kind) {
  switch (kind) {
    case Reduce::Kind::Product: return Op::Mul;
    case Reduce::Kind::Min: return Op::Min;
    case Reduce::Kind::Max: return Op::Max;
    default: return Op::Add;
  }
}

}  // namespace

bool is_global_reduction(const Primitive& primitive) {
  if (const auto* reduce = std::get_if<Reduce>(&primitive)) {
    const std::int64_t results = reduce->output.count();
    // Deep in a network, a feature map may have fewer pixels than channels.
    constexpr std::int64_t kMaxChannels = 1 << 13;
    int reduced_axes = 0;
    for (int axis = 0; axis < reduce->input.rank(); ++axis)
      reduced_axes +=
          int{reduce->output.shape[axis] == 1 && reduce->input.shape[axis] > StorageLayout::kShortAxis};
    return is_float(reduce->output.type) &&
           (reduce->input.count() / results > results || (reduced_axes >= 2 && results <= kMaxChannels));
  }
  if (const auto* matmul = std::get_if<MatMul>(&primitive))
    return matmul->left.shape.back() > matmul->output.count() / 16 &&
           matmul->left.shape.back() >
               4 * std::max(matmul->output.shape.back(), matmul->output.shape.end()[-2]);
  return std::holds_alternative<InstanceNormStats>(primitive);
}

void append_with_accumulators(Program& program, Step reduction, DataType accumulator_type) {
  const Primitive original = reduction.primitive;
  std::vector<View> accumulators;
  for (View* output : outputs_of(reduction.primitive))
    accumulators.push_back(*output = allocate_like(program, *output, accumulator_type));
  if (auto* norm = std::get_if<InstanceNormStats>(&reduction.primitive)) {
    const Shape channels{norm->input.shape[Channel]};
    norm->factors.gamma = program.add_constant(Tensor::floats(channels, std::vector(channels[0], 1.0F)));
    norm->factors.beta = program.add_constant(Tensor(DataType::Float32, channels));
    norm->factors.epsilon = std::max(norm->factors.epsilon, kMinEpsilon);
  }
  program.steps.push_back(reduction);
  if (const auto* norm = std::get_if<InstanceNormStats>(&original)) {
    finalize_norm(program, reduction.name, norm->factors, accumulators[0], accumulators[1]);
  } else {
    compute(program, reduction.name, accumulators, *outputs_of(original)[0], [](Expr& /*copy*/) {});
  }
}

double reduction_identity(const Primitive& reduction) {
  switch (kind_of(reduction)) {
    case Reduce::Kind::Product: return 1;
    case Reduce::Kind::Min: return std::numeric_limits<double>::infinity();
    case Reduce::Kind::Max: return -std::numeric_limits<double>::infinity();
    default: return 0;
  }
}

const View& domain_of(const Primitive& reduction) { return *inputs_of(reduction)[0]; }

bool reduces(const Primitive& reduction, int axis) {
  if (const auto* reduce = std::get_if<Reduce>(&reduction)) return reduce->output.shape[axis] == 1;
  if (std::holds_alternative<MatMul>(reduction)) return axis == domain_of(reduction).rank() - 1;
  return axis == Row || axis == Column;
}

Primitive partial_reduction(const Primitive& reduction, const Box& part) {
  Primitive result = reduction;
  View& domain = *inputs_of(result)[0];
  domain = crop(domain, part);
  if (auto* matmul = std::get_if<MatMul>(&result))
    matmul->right = crop(matmul->right, matmul->right.rank() - 2, part.back());
  return result;
}

std::vector<View> append_partial_reduction(Program& tile, Step part, double fraction) {
  const Reduce::Kind kind = kind_of(part.primitive);
  std::vector<View> accumulators;
  for (View* output : outputs_of(part.primitive)) {
    accumulators.push_back(*output);
    *output = allocate_like(tile, *output, domain_of(part.primitive).type);
  }
  tile.steps.push_back(part);
  if (const auto* norm = std::get_if<InstanceNormStats>(&part.primitive))
    return accumulate_norm(tile, part.name, norm->factors, accumulators, ExprArg::constant(fraction));
  const auto combine = [&](Expr& f) {
    const ExprArg own =
        kind == Reduce::Kind::Mean ? f.add(Op::Mul, kSecond, ExprArg::constant(fraction)) : kSecond;
    f.add(combine_op_of(kind), kFirst, own);
  };
  return {compute(tile, part.name, {accumulators[0], *outputs_of(part.primitive)[0]},
                  allocate_like(tile, accumulators[0], accumulators[0].type), combine)};
}

}  // namespace impasto::tiles
