#include "runtime/tiles/folds.h"

#include <algorithm>
#include <limits>

#include "base/elements.h"

namespace impasto::tiles {
namespace {

constexpr ExprArg kFirst{ExprArg::Kind::Input, 0};
constexpr ExprArg kSecond{ExprArg::Kind::Input, 1};
constexpr ExprArg kThird{ExprArg::Kind::Input, 2};

/// Keeps the scale of a flat tile finite.
constexpr float kMinEpsilon = 1e-20F;

View allocate_like(Program& program, const View& view, DataType type) {
  return program.allocate(type, view.shape, memory_order(view));
}

/// Appends a step whose expression `write` makes. Its first input is a total, in whose type it computes.
template <class Write>
View compute(Program& program, const std::string& name, std::vector<View> inputs, const View& output,
             const Write& write) {
  Elementwise map{.arithmetic = inputs[0].type, .inputs = std::move(inputs), .output = output};
  for (View& input : map.inputs) input = broadcast(input, output.shape);
  write(map.expr);
  program.steps.push_back({std::move(map), name});
  return output;
}

/// A norm's totals are the mean, and the mean square with epsilon added.
void finish_norm(Program& program, const std::string& name, const NormScaleShift& factors, const View& mean,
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

/// With a gamma of 1 and a beta of 0, a tile's factors tell its mean and its variance.
std::vector<View> add_norm_share(Program& tile, const std::string& name, const NormScaleShift& factors,
                                 const std::vector<View>& totals, ExprArg share) {
  const auto add = [&](const View& total, const auto& moment) {
    return compute(tile, name, {total, factors.scale, factors.shift}, allocate_like(tile, total, total.type),
                   [&](Expr& f) { f.add(Op::Add, kFirst, f.add(Op::Mul, moment(f), share)); });
  };
  const auto mean = [](Expr& f) { return f.add(Op::Neg, f.add(Op::Div, kThird, kSecond)); };
  const auto square = [](Expr& f) {
    const ExprArg above = f.add(Op::Add, f.add(Op::Mul, kThird, kThird), ExprArg::constant(1));
    return f.add(Op::Div, above, f.add(Op::Mul, kSecond, kSecond));
  };
  return {add(totals[0], mean), add(totals[1], square)};
}

Reduce::Kind kind_of(const Primitive& fold) {
  const auto* reduce = std::get_if<Reduce>(&fold);
  return reduce != nullptr ? reduce->kind : Reduce::Kind::Sum;
}

Op combination_of(Reduce::Kind kind) {
  switch (kind) {
    case Reduce::Kind::Product: return Op::Mul;
    case Reduce::Kind::Min: return Op::Min;
    case Reduce::Kind::Max: return Op::Max;
    default: return Op::Add;
  }
}

}  // namespace

bool is_fold(const Primitive& primitive) {
  if (const auto* reduce = std::get_if<Reduce>(&primitive)) {
    const std::int64_t results = reduce->output.count();
    // Deep in a network, a map may have fewer pixels than channels.
    constexpr std::int64_t kMaxChannels = 1 << 13;
    int reduced_axes = 0;
    for (int axis = 0; axis < reduce->input.rank(); ++axis)
      reduced_axes += int{reduce->output.shape[axis] == 1 && reduce->input.shape[axis] > Grid::kShortAxis};
    return is_float(reduce->output.type) &&
           (reduce->input.count() / results > results || (reduced_axes >= 2 && results <= kMaxChannels));
  }
  if (const auto* product = std::get_if<MatMul>(&primitive))
    return product->left.shape.back() > product->output.count() / 16 &&
           product->left.shape.back() >
               4 * std::max(product->output.shape.back(), product->output.shape.end()[-2]);
  return std::holds_alternative<InstanceNormStats>(primitive);
}

void append_with_totals(Program& program, Step fold, DataType total_type) {
  const Primitive original = fold.primitive;
  std::vector<View> totals;
  for (View* output : outputs_of(fold.primitive))
    totals.push_back(*output = allocate_like(program, *output, total_type));
  if (auto* norm = std::get_if<InstanceNormStats>(&fold.primitive)) {
    const Shape channels{norm->input.shape[Channel]};
    norm->factors.gamma = program.add_constant(Tensor::floats(channels, std::vector(channels[0], 1.0F)));
    norm->factors.beta = program.add_constant(Tensor(DataType::Float32, channels));
    norm->factors.epsilon = std::max(norm->factors.epsilon, kMinEpsilon);
  }
  program.steps.push_back(fold);
  if (const auto* norm = std::get_if<InstanceNormStats>(&original)) {
    finish_norm(program, fold.name, norm->factors, totals[0], totals[1]);
  } else {
    compute(program, fold.name, totals, *outputs_of(original)[0], [](Expr& /*copy*/) {});
  }
}

double initial_total(const Primitive& fold) {
  switch (kind_of(fold)) {
    case Reduce::Kind::Product: return 1;
    case Reduce::Kind::Min: return std::numeric_limits<double>::infinity();
    case Reduce::Kind::Max: return -std::numeric_limits<double>::infinity();
    default: return 0;
  }
}

const View& domain_of(const Primitive& fold) { return *inputs_of(fold)[0]; }

bool reduces(const Primitive& fold, int axis) {
  if (const auto* reduce = std::get_if<Reduce>(&fold)) return reduce->output.shape[axis] == 1;
  if (std::holds_alternative<MatMul>(fold)) return axis == domain_of(fold).rank() - 1;
  return axis == Row || axis == Column;
}

Primitive part_of(const Primitive& fold, const Box& part) {
  Primitive result = fold;
  View& domain = *inputs_of(result)[0];
  domain = cut(domain, part);
  if (auto* product = std::get_if<MatMul>(&result))
    product->right = cut(product->right, product->right.rank() - 2, part.back());
  return result;
}

std::vector<View> append_share(Program& tile, Step part, double share) {
  const Reduce::Kind kind = kind_of(part.primitive);
  std::vector<View> totals;
  for (View* output : outputs_of(part.primitive)) {
    totals.push_back(*output);
    *output = allocate_like(tile, *output, domain_of(part.primitive).type);
  }
  tile.steps.push_back(part);
  if (const auto* norm = std::get_if<InstanceNormStats>(&part.primitive))
    return add_norm_share(tile, part.name, norm->factors, totals, ExprArg::constant(share));
  const auto combine = [&](Expr& f) {
    const ExprArg own =
        kind == Reduce::Kind::Mean ? f.add(Op::Mul, kSecond, ExprArg::constant(share)) : kSecond;
    f.add(combination_of(kind), kFirst, own);
  };
  return {compute(tile, part.name, {totals[0], *outputs_of(part.primitive)[0]},
                  allocate_like(tile, totals[0], totals[0].type), combine)};
}

}  // namespace impasto::tiles
