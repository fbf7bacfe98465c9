#include "passes/fusion/separable_table.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "property.h"

namespace impasto {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr std::int64_t kOutside = SeparableTable::kOutside;

Numbers entries_of(const SeparableTable& table) {
  Numbers entries;
  for (std::int64_t i = 0; i < table.size(); ++i) entries.push_back(table.at(i));
  return entries;
}

View dense(const Shape& shape) { return {.shape = shape, .strides = dense_strides(shape)}; }

/// A table, with the entries that it should have.
struct Sample {
  SeparableTable table;
  Numbers entries;
};

/// Splits `count` into up to four random factors.
Shape random_shape(std::int64_t count) {
  Shape shape;
  for (int axis = between(0, 3); axis > 0; --axis) {
    shape.push_back(std::gcd(count, between(1, 12)));
    count /= shape.back();
  }
  shape.push_back(count);
  return shape;
}

/// Returns a random arrangement of a storage's elements: reshaped, transposed, cropped, flipped, rolled and
/// padded.
Sample random_sample(std::int64_t count) {
  View view = dense(random_shape(count));
  AxisOrder order(view.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < view.rank(); ++axis) std::swap(order[axis], order[between(0, axis)]);
  view = permuted(view, order);

  std::vector<Numbers> positions(view.rank());
  Numbers entries{0};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto extent = static_cast<int>(view.shape[axis]);
    const int shift = between(0, extent - 1);
    switch (between(0, 7)) {
      case 0: view = sliced(view, axis, shift, between(1, extent - shift)); break;
      case 1: view = sliced(view, axis, extent - 1, extent, -1); break;
      case 2:
        for (int i = 0; i < extent; ++i) positions[axis].push_back((i + shift) % extent);
        break;
      case 3:
        for (int i = -1; i <= extent; ++i) positions[axis].push_back(i < extent ? i : -1);
        view.shape[axis] += 2;
        break;
      default: break;
    }
    Numbers longer;
    for (const std::int64_t entry : entries) {
      for (std::int64_t i = 0; i < view.shape[axis]; ++i) {
        const std::int64_t position = positions[axis].empty() ? i : positions[axis][i];
        longer.push_back(entry == kOutside || position < 0 ? kOutside
                                                           : entry + position * view.strides[axis]);
      }
    }
    entries = std::move(longer);
  }
  for (std::int64_t& entry : entries) entry += entry == kOutside ? 0 : view.offset;
  return {SeparableTable(view, positions), entries};
}

/// Returns the composition of a few random arrangements. It discards the case if everything is outside.
Sample random_composition() {
  Sample sample = random_sample(std::int64_t{between(1, 12)} * between(1, 12) * between(1, 4));
  for (int depth = between(1, 4); depth > 0; --depth) {
    Sample picks = random_sample(sample.table.size());
    for (std::int64_t& entry : picks.entries) entry = entry == kOutside ? kOutside : sample.entries[entry];
    const std::optional<SeparableTable> table = picks.table.mapped(sample.table);
    RC_ASSERT(table.has_value() == (std::ranges::max(picks.entries) != kOutside));
    RC_PRE(table.has_value());
    sample = {*table, picks.entries};
  }
  return sample;
}

RC_GTEST_PROP(SeparableTable, ComposesAsItsEntriesDo, ()) {
  const auto [table, entries] = random_composition();
  RC_ASSERT(entries_of(table) == entries);
  RC_ASSERT(table.has_outside() == (std::ranges::min(entries) == kOutside));
}

RC_GTEST_PROP(SeparableTable, RefusesExactlyTheMarginsThatCarry, ()) {
  const Sample map = random_sample(std::int64_t{between(1, 12)} * between(1, 12));
  const Sample picks = random_sample(map.table.size());
  RC_PRE(picks.table.mapped(map.table).has_value());
  Numbers margins;
  bool carries = false;
  for (const SeparableTable::Term& term : map.table.terms()) {
    const SeparableTable::Digit digit = term.digits[0];
    margins.push_back(between(0, 1) * between(0, 2));
    for (const std::int64_t entry : picks.entries)
      carries = carries || (entry != kOutside && digit.of(entry) + margins.back() >= digit.extent);
  }
  RC_ASSERT(picks.table.mapped(map.table, margins).has_value() == !carries);
}

RC_GTEST_PROP(SeparableTable, FactorsOutTheShortestProgression, ()) {
  auto [table, entries] = random_composition();
  const auto [first, pitch, count] = table.factor_out();
  Numbers indices = entries_of(table);
  for (std::size_t i = 0; i < entries.size(); ++i)
    RC_ASSERT(entries[i] == (indices[i] == kOutside ? kOutside : first + pitch * indices[i]));
  std::erase(indices, kOutside);
  RC_ASSERT(std::ranges::min(indices) == 0 && std::ranges::max(indices) == count - 1);
  RC_ASSERT(std::reduce(indices.begin(), indices.end(), std::int64_t{0},
                        std::gcd<std::int64_t, std::int64_t>) <= 1);
}

RC_GTEST_PROP(SeparableTable, ListsTermsThatAddUpToItsEntries, ()) {
  const auto [table, entries] = random_composition();
  const std::size_t count = between(1, 3);
  const std::vector<SeparableTable::Term> terms = table.listed_terms(count);
  RC_ASSERT(terms.size() <= count);
  for (std::int64_t i = 0; i < table.size(); ++i) {
    std::int64_t sum = 0;
    for (const SeparableTable::Term& term : terms)
      sum = sum == kOutside || term.at(i) == kOutside ? kOutside : sum + term.at(i);
    RC_ASSERT(sum == entries[i]);
  }
}

TEST(SeparableTable, ShiftedWindowsListOnlyRowsAndColumns) {
  constexpr std::int64_t kRows = 2160;
  constexpr std::int64_t kColumns = 3840;
  constexpr std::int64_t kSide = 8;
  const auto rolled = [](std::int64_t extent) {
    Numbers positions;
    for (std::int64_t i = 0; i < extent; ++i) positions.push_back((i + kSide / 2) % extent);
    return positions;
  };
  const SeparableTable roll(dense({kRows, kColumns}), std::array{rolled(kRows), rolled(kColumns)});
  const SeparableTable windows(
      permuted(dense({kRows / kSide, kSide, kColumns / kSide, kSide}), {0, 2, 1, 3}));
  const SeparableTable tokens(dense({kRows * kColumns}));

  const SeparableTable table = *tokens.mapped(windows)->mapped(roll);
  EXPECT_EQ(table.at(0), 4 * kColumns + 4);
  EXPECT_EQ(table.at(kRows * kColumns - 1), 3 * kColumns + 3);
  ASSERT_EQ(table.terms().size(), 2);
  EXPECT_EQ(table.terms()[0].values.size(), kRows);
  EXPECT_EQ(table.terms()[1].values.size(), kColumns);
}

}  // namespace
}  // namespace impasto
