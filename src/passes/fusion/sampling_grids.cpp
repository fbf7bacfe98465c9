// Fuses the additions and scalings that turn an optical flow into a sampling grid into `GridSample`.
#include <cmath>
#include <utility>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

using AffineSum = GridSample::Coordinate;

/// Returns the elements of a step's `input` that correspond to `view`, a part of its `output`. Each axis of
/// `view` must be an axis of `output`.
std::optional<View> paired_with(const View& view, const View& output, const View& input) {
  View result{input.storage, input.type, input.offset, view.shape, Strides(view.shape.size())};
  std::int64_t rest = view.offset - output.offset;
  std::int64_t count = 1;
  for (const int axis : memory_order(output)) {
    if (output.shape[axis] == 1 || rest < 0) continue;
    const std::int64_t start = rest / output.strides[axis];
    std::int64_t end = start + 1;
    rest %= output.strides[axis];
    result.offset += start * input.strides[axis];
    for (int own = 0; own < view.rank(); ++own) {
      if (view.shape[own] == 1 || view.strides[own] != output.strides[axis]) continue;
      result.strides[own] = input.strides[axis];
      end += view.shape[own] - 1;
      count *= view.shape[own];
    }
    if (end > output.shape[axis]) return std::nullopt;
  }
  if (rest != 0 || count != view.count()) return std::nullopt;
  return result;
}

/// Returns the step that writes `view` as an affine sum, whose terms are indexed like `view`.
std::optional<AffineSum> definition_of(const Rewriter& rewriter, const View& view) {
  const std::optional<StepId> step = rewriter.writer(view.storage);
  if (!step) return std::nullopt;
  const auto translate = [&](const View& input, const View& output) -> std::optional<View> {
    return input.type == DataType::Float32 ? paired_with(view, output, input) : std::nullopt;
  };

  if (const auto* concat = rewriter.get<Concat>(*step)) {
    std::int64_t start = 0;
    for (const View& part : concat->inputs) {
      const View place =
          sliced(concat->output, concat->axis, std::exchange(start, start + part.shape[concat->axis]),
                 part.shape[concat->axis]);
      if (const std::optional<View> term = translate(part, place)) return AffineSum{{*term}, {1}};
    }
  }
  const auto* map = rewriter.get<Elementwise>(*step);
  if (map == nullptr || map->expr.instructions.size() > 1 || map->arithmetic != DataType::Float32)
    return std::nullopt;
  const auto [op, arguments] =
      map->expr.is_identity() ? Instruction{Op::Add, {ExprArg::input(0)}} : map->expr.instructions[0];
  const auto is_number = [](const ExprArg& term) { return term.kind == ExprArg::Kind::Number; };
  std::array<double, 2> factors{1, op == Op::Sub ? -1.0 : 1.0};
  if (op == Op::Mul && (is_number(arguments[0]) || is_number(arguments[1]))) {
    factors = {arguments[1].number, arguments[0].number};
    factors[is_number(arguments[0]) ? 0 : 1] = 0;
  } else if (op == Op::Div && is_number(arguments[1])) {
    factors = {1 / arguments[1].number, 0};
  } else if (op != Op::Add && op != Op::Sub) {
    return std::nullopt;
  }

  AffineSum sum;
  for (const int side : {0, 1}) {
    if (is_number(arguments[side])) {
      sum.offset += static_cast<float>(factors[side] * arguments[side].number);
      continue;
    }
    const std::optional<View> term = translate(map->inputs[arguments[side].index], map->output);
    if (!term) return std::nullopt;
    sum.terms.push_back(*term);
    sum.factors.push_back(static_cast<float>(factors[side]));
  }
  return sum;
}

/// Substitutes terms by their definitions, for as long as the sum is their only reader.
AffineSum expanded(const Rewriter& rewriter, AffineSum sum) {
  constexpr int kMaxExpansions = 16;
  for (std::size_t index = 0, left = kMaxExpansions; index < sum.terms.size() && left > 0;) {
    const View& term = sum.terms[index];
    const std::optional<AffineSum> inner =
        rewriter.only_reader(term.storage) ? definition_of(rewriter, term) : std::nullopt;
    if (!inner || inner->terms.empty() || sum.terms.size() + inner->terms.size() > AffineSum::kMaxTerms + 1) {
      ++index;
      continue;
    }
    const float factor = sum.factors[index];
    sum.terms.erase(sum.terms.begin() + static_cast<std::ptrdiff_t>(index));
    sum.factors.erase(sum.factors.begin() + static_cast<std::ptrdiff_t>(index));
    sum.offset += factor * inner->offset;
    sum.terms.insert(sum.terms.end(), inner->terms.begin(), inner->terms.end());
    for (const float each : inner->factors) sum.factors.push_back(factor * each);
    --left;
  }
  return sum;
}

}  // namespace

void fuse_sampling_grids(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* found = rewriter.get<GridSample>(step);
    // Reassociating the arithmetic could break a tie between two nearest pixels the other way.
    if (found == nullptr || found->rows.is_nearest) continue;
    GridSample sample = *found;
    for (const int axis : {0, 1}) {
      View coordinates = sliced(sample.grid, Channel, axis, 1);
      coordinates.shape.pop_back();
      coordinates.strides.pop_back();
      sample.coordinates.push_back(expanded(rewriter, {{coordinates}, {1}}));
    }
    const auto is_finite = [](const AffineSum& sum) {
      return std::isfinite(sum.offset) &&
             std::ranges::all_of(sum.factors, [](float factor) { return std::isfinite(factor); });
    };
    if (std::ranges::all_of(sample.coordinates, is_finite) && rewriter.accepts(sample))
      rewriter.replace(step, std::move(sample));
  }
  rewriter.remove_unused();
}

}  // namespace impasto
