#include "passes/fusion/index_tables.h"

#include <functional>
#include <ranges>
#include <utility>

namespace impasto {
namespace {

using Digit = SeparableTable::Digit;
using Term = SeparableTable::Term;

constexpr std::int64_t kMaxOffset = std::numeric_limits<std::int32_t>::max();

/// Returns the term of `map` whose digit contains a view's axis of this extent and stride, provided that it
/// is linear.
const Term* term_holding(const IndexMap& map, std::int64_t extent, std::int64_t stride) {
  for (const Term& term : map.offsets.terms()) {
    const Digit digit = term.digits[0];
    if (digit.place > stride) continue;
    const bool holds =
        term.is_linear() && stride % digit.place == 0 && stride / digit.place * (extent - 1) < digit.extent;
    return holds ? &term : nullptr;
  }
  return nullptr;
}

/// Maps the strided axes of a view through `map`, and returns how far they extend along each of its digits.
/// Clears `is_strided` for the axes that do not stay strided.
Shape carry_strides(const IndexMap& map, const Shape& shape, Strides& strides,
                    std::vector<bool>& is_strided) {
  Shape reaches(map.offsets.terms().size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_strided[axis] || shape[axis] == 1 || strides[axis] == 0) continue;
    const Term* holder = term_holding(map, shape[axis], strides[axis]);
    is_strided[axis] = holder != nullptr;
    if (holder == nullptr) continue;
    const std::int64_t step = strides[axis] / holder->digits[0].place;
    reaches[holder - map.offsets.terms().data()] += step * (shape[axis] - 1);
    strides[axis] = step * holder->stride;
  }
  return reaches;
}

/// Leaves only the channels strided, and the heads that follow them contiguously.
void keep_rows(const Shape& shape, const Strides& strides, std::vector<bool>& is_strided) {
  const std::vector<bool> may_be = std::exchange(is_strided, std::vector<bool>(shape.size()));
  is_strided.back() = true;
  std::int64_t span = shape.back();
  for (const int axis : memory_order({.shape = shape, .strides = strides}) | std::views::reverse) {
    if (axis + 2 >= std::ssize(shape) || !may_be[axis] || strides[axis] != span) continue;
    is_strided[axis] = true;
    span *= shape[axis];
  }
}

/// Returns `count` indices, with `outside` in place of `SeparableTable::kOutside`.
Tensor index_tensor(std::int64_t count, std::int64_t outside, const auto& index_at) {
  Tensor tensor(DataType::Int32, {count});
  const std::span<std::int32_t> indices = tensor.values<std::int32_t>();
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t index = index_at(i);
    indices[i] = static_cast<std::int32_t>(index == SeparableTable::kOutside ? outside : index);
  }
  return tensor;
}

/// Returns the step that writes a table as the sum of two broadcast constants, if it has that form.
std::optional<Elementwise> sum_writing(const SeparableTable& table, const View& output, Program& program) {
  if (table.terms().size() < 2) return std::nullopt;
  const std::vector<Term> terms = table.listed_terms(2);
  std::vector<Digit> digits = terms[0].digits;
  digits.insert(digits.end(), terms[1].digits.begin(), terms[1].digits.end());
  std::ranges::sort(digits, std::greater());
  if (digits.size() > kMaxRank) return std::nullopt;
  Shape shape;
  for (const Digit& digit : digits) shape.push_back(digit.extent);

  Elementwise sum{.arithmetic = DataType::Int64, .output = *reshaped(output, shape)};
  sum.expr.add(Op::Add, ExprArg::input(0), ExprArg::input(1));
  for (const int own : {0, 1}) {
    const Term& term = terms[own];
    // This keeps every sum negative, and the sum of both terms' marks still fits 32 bits.
    const std::int64_t outside = -1 - std::ranges::max(terms[1 - own].values);
    View& input = sum.inputs.emplace_back(program.add_constant(
        index_tensor(term.size(), outside, [&](std::int64_t i) { return term.values[i]; })));
    input.shape = shape;
    input.strides.assign(shape.size(), 0);
    std::int64_t stride = term.size();
    for (const Digit& digit : term.digits)
      input.strides[std::ranges::find(digits, digit) - digits.begin()] = stride /= digit.extent;
  }
  return sum;
}

}  // namespace

std::optional<MovedTokens> IndexTables::follow(const View& tokens, std::span<const IndexMap> maps,
                                               Indices indices) {
  const auto is_small = [&](StorageId storage) { return program_.storages[storage].count <= kMaxOffset; };
  if (!is_small(tokens.storage) || !std::ranges::all_of(maps, is_small, &IndexMap::to)) return std::nullopt;
  for (; !maps.empty(); maps = maps.first(maps.size() - 1)) {
    Strides strides = tokens.strides;
    std::vector<bool> is_strided(strides.size(), true);
    for (const IndexMap& map : maps) carry_strides(map, tokens.shape, strides, is_strided);
    if (!is_strided.back() || strides.back() != 1) continue;
    if (indices == Indices::OfPixels) {
      std::fill(is_strided.begin(), is_strided.end() - 1, false);
    } else if (std::ranges::count(is_strided, false) > 0) {
      if (indices == Indices::Never) continue;
      keep_rows(tokens.shape, strides, is_strided);
    }
    std::optional<Tokens> moved = through(tokens, maps, is_strided, strides);
    if (!moved) continue;
    if (indices == Indices::OfPixels) {
      moved->shape.erase(moved->shape.begin(), moved->shape.end() - 2);
      moved->strides.erase(moved->strides.begin(), moved->strides.end() - 2);
    }
    return {{std::move(*moved), maps.size()}};
  }
  return std::nullopt;
}

std::optional<Tokens> IndexTables::indexed(const View& tokens) {
  if (tokens.strides.back() != 1 || program_.storages[tokens.storage].count > kMaxOffset) return std::nullopt;
  std::vector<bool> is_strided(tokens.shape.size(), true);
  keep_rows(tokens.shape, tokens.strides, is_strided);
  return through(tokens, {}, is_strided, tokens.strides);
}

/// Returns the tokens after `maps`. `strides` holds the new strides of the strided axes, and the other axes
/// go into an index table.
std::optional<Tokens> IndexTables::through(const View& tokens, std::span<const IndexMap> maps,
                                           const std::vector<bool>& is_strided, const Strides& strides) {
  if (tokens.count() == 0) return std::nullopt;
  View listed = tokens;
  for (int axis = 0; axis < tokens.rank(); ++axis) {
    if (is_strided[axis]) listed.shape[axis] = 1;
  }
  std::optional table = SeparableTable(listed);
  Strides moving = tokens.strides;
  std::vector<bool> marks = is_strided;
  for (const IndexMap& map : maps) {
    table = table->mapped(map.offsets, carry_strides(map, tokens.shape, moving, marks));
    if (!table) return std::nullopt;
  }
  const SeparableTable::Progression rows = table->factor_out();

  const StorageId storage = maps.empty() ? tokens.storage : maps.back().to;
  Tokens moved = View{storage, tokens.type, rows.first, tokens.shape, strides};
  if (std::ranges::count(is_strided, false) == 0) return moved;
  for (int axis = 0; axis < tokens.rank(); ++axis) {
    if (!is_strided[axis]) moved.strides[axis] = 0;
  }
  moved.shape.end()[-2] = rows.count;
  moved.strides.end()[-2] = rows.pitch;
  listed.shape.pop_back();
  moved.indices = broadcast(*reshaped(intern(std::move(*table)), listed.shape),
                            {tokens.shape.begin(), tokens.shape.end() - 1});
  return moved;
}

View IndexTables::composed(const View& indices, std::int64_t first, std::int64_t step, const View& rows) {
  const SeparableTable picks({.offset = first, .shape = {kMaxOffset}, .strides = {step}});
  View view = indices;
  view.storage = intern(*table_of(indices).mapped(picks)->mapped(table_of(rows))).storage;
  return view;
}

void IndexTables::add_steps(Rewriter& rewriter) const {
  rewriter.compact();  // Step ids are now in execution order.
  for (const auto& [storage, table] : tables_) {
    const std::vector<StepId> readers = rewriter.readers(storage);
    if (readers.empty()) continue;
    if (std::optional<Elementwise> sum = sum_writing(*table, views_.at(*table), program_)) {
      rewriter.insert_before(readers.front(), std::move(*sum), "index table");
    } else {
      program_.storages[storage].constant =
          index_tensor(table->size(), -1, std::bind_front(&SeparableTable::at, table));
    }
  }
  rewriter.compact();
}

View IndexTables::intern(SeparableTable table) {
  const auto [known, is_new] = views_.try_emplace(std::move(table));
  if (is_new) {
    known->second = program_.allocate(DataType::Int32, {known->first.size()});
    tables_.emplace(known->second.storage, &known->first);
  }
  return known->second;
}

}  // namespace impasto
