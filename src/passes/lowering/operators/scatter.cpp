// Scatters whose positions are known when planning, as in an assignment to a slice. They run as gathers.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

constexpr std::int64_t kUntouched = -1;

/// For each row of the data, the update that goes there. A row that gets several takes a round for each,
/// unless the last one `replaces` the others.
std::vector<Tensor> rounds_of(Builder& builder, const Shape& targets, std::int64_t rows, bool replaces) {
  constexpr std::size_t kMostRounds = 64;
  std::vector<Tensor> rounds;
  for (std::int64_t update = 0; update < std::ssize(targets); ++update) {
    const auto source = [&](std::size_t round) {
      return &rounds[round].values<std::int64_t>()[targets[update]];
    };
    std::size_t round = 0;
    while (!replaces && round < rounds.size() && *source(round) != kUntouched) ++round;
    if (round == kMostRounds) fail("it combines more than {} updates in one place", kMostRounds);
    if (round == rounds.size())
      std::ranges::fill(
          rounds.emplace_back(builder.new_tensor(DataType::Int64, {rows})).values<std::int64_t>(),
          kUntouched);
    *source(round) = update;
  }
  return rounds;
}

/// Takes the data and the updates as rows of `width` elements. Update `i` goes to the row `targets[i]`.
Value scatter_rows(const Call& call, const Shape& targets, std::int64_t width) {
  const Value& data = call.input(0);
  require_same_type(data, call.input(2));
  if (data.count() == 0) return data;
  const std::string reduction = call.text("reduction", "none");
  const Op op = reduction == "add"   ? Op::Add
                : reduction == "mul" ? Op::Mul
                : reduction == "max" ? Op::Max
                                     : Op::Min;
  const Value updates = reshape(call.input(2), {std::ssize(targets), width});
  Value result = reshape(data, {data.count() / width, width});
  for (const Tensor& round : rounds_of(call.builder(), targets, result.shape[0], reduction == "none")) {
    const Value sources = call.builder().constant(round);
    const Value picked = gather(updates, sources, 0);
    const Value is_untouched = insert_axis(map(Op::Equal, sources, kUntouched), 1);
    result = select(is_untouched, result, reduction == "none" ? picked : map(op, result, picked));
  }
  return reshape(result, data.shape);
}

/// Extends row-major positions by a further axis.
void append_axis(Shape& targets, const Value& indices, std::int64_t extent) {
  const Value known = indices.builder->known(indices);
  check_indices(known, extent);
  const Shape positions = read<std::int64_t>(known);
  targets.resize(positions.size());
  for (std::size_t i = 0; i < positions.size(); ++i)
    targets[i] = targets[i] * extent + modulo(positions[i], extent);
}

Value scatter_nd(const Call& call) {
  const Value& data = call.input(0);
  const Value& tuples = call.input(1);
  require_rank(tuples, 1);
  const std::int64_t depth = tuples.shape.back();
  if (depth < 1 || depth > data.rank() ||
      call.input(2).shape != joined({tuples.shape.begin(), tuples.shape.end() - 1},
                                    {data.shape.begin() + depth, data.shape.end()})) {
    fail("indices of shape {} and updates of shape {} do not fit data of shape {}", to_string(tuples.shape),
         to_string(call.input(2).shape), to_string(data.shape));
  }
  Shape targets;
  for (int axis = 0; axis < depth; ++axis)
    append_axis(targets, slice(tuples, tuples.rank() - 1, axis, 1), data.shape[axis]);
  return scatter_rows(call, targets, span_of(data.shape, static_cast<int>(depth), data.rank()));
}

Value scatter_elements(const Call& call) {
  const Value& data = call.input(0);
  const Value& indices = call.input(1);
  const int chosen = call.axis(data.rank(), 0);
  if (indices.rank() != data.rank() || indices.shape != call.input(2).shape) {
    fail("indices of shape {} and updates of shape {} do not fit data of shape {}", to_string(indices.shape),
         to_string(call.input(2).shape), to_string(data.shape));
  }
  Shape targets;
  for (int axis = 0; axis < data.rank(); ++axis) {
    const Value own = along_axis(iota(call.builder(), indices.shape[axis]), axis, data.rank());
    append_axis(targets, axis == chosen ? indices : expand(own, indices.shape), data.shape[axis]);
  }
  return scatter_rows(call, targets, 1);
}

constexpr auto kScatterOperators = std::to_array<Operator>({
    {"Scatter", 9, 3, "axis", scatter_elements},
    {"ScatterElements", 11, 3, "axis reduction=none|add|mul|max|min", scatter_elements},
    {"ScatterND", 11, 3, "reduction=none|add|mul|max|min", scatter_nd},
});

}  // namespace

Operators scatter_operators() { return kScatterOperators; }

}  // namespace impasto::lowering
