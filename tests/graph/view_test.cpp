// A view denotes the list of positions that it visits, so each function is tested by its effect on that list.
#include "graph/view.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "graph/border.h"
#include "property.h"

namespace impasto {
namespace {

using Positions = std::vector<std::int64_t>;

Positions positions_of(const View& view) {
  Positions positions = {view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    Positions finer;
    for (const std::int64_t start : positions) {
      for (std::int64_t i = 0; i < view.shape[axis]; ++i) finer.push_back(start + i * view.strides[axis]);
    }
    positions = std::move(finer);
  }
  return positions;
}

/// Pairs each position of `first` with the corresponding position of `second`.
std::multiset<std::pair<std::int64_t, std::int64_t>> pairs_of(const View& first, const View& second) {
  std::multiset<std::pair<std::int64_t, std::int64_t>> pairs;
  std::ranges::transform(positions_of(first), positions_of(second), std::inserter(pairs, pairs.end()),
                         [](std::int64_t a, std::int64_t b) { return std::pair(a, b); });
  return pairs;
}

View dense_view(const Shape& shape) { return {0, DataType::Float32, 0, shape, dense_strides(shape)}; }

Shape any_shape() {
  Shape shape(between(0, 4));
  for (std::int64_t& extent : shape) extent = between(1, 4);
  return shape;
}

/// Returns a random shape of `count` elements. The prime factors of `count` must be 2 and 3.
Shape any_shape_of(std::int64_t count) {
  Shape shape(between(1, 4), 1);
  for (const int prime : {2, 3}) {
    for (; count % prime == 0; count /= prime) shape[between(0, static_cast<int>(shape.size()) - 1)] *= prime;
  }
  return shape;
}

/// Returns a random view that covers its storage, with the axes in any order.
View any_whole_view(const Shape& shape) {
  AxisOrder order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < std::ssize(order); ++axis) std::swap(order[axis], order[between(0, axis)]);
  return permuted(dense_view(permuted(dense_view(shape), order).shape), inverse(order));
}

/// Returns a random view whose axes may also have gaps, run backwards or be broadcast.
View any_view(const Shape& shape) {
  Shape wider = shape;
  for (std::int64_t& extent : wider) extent *= between(0, 3) == 3 ? 2 : 1;
  View view = any_whole_view(wider);
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t step = std::array{1, 1, 1, -1, 0}[between(0, 4)] * wider[axis] / shape[axis];
    view = sliced(view, axis, step < 0 ? wider[axis] - 1 : 0, shape[axis], step);
  }
  return view;
}

/// Returns the only view of `shape` that could visit these positions.
View view_through(const Positions& positions, const Shape& shape) {
  View view = dense_view(shape);
  view.offset = positions[0];
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (shape[axis] > 1) view.strides[axis] = positions[view.strides[axis]] - view.offset;
  }
  return view;
}

RC_GTEST_PROP(View, IsReshapedWheneverStridesCanExpressIt, ()) {
  const View view = any_view(any_shape());
  const Shape shape = any_shape_of(view.count());
  const Positions positions = positions_of(view);
  const std::optional<View> result = reshaped(view, shape);
  RC_ASSERT(result.has_value() == (positions_of(view_through(positions, shape)) == positions));
  if (result) RC_ASSERT(positions_of(*result) == positions);
}

RC_GTEST_PROP(View, KnowsWhatItVisits, ()) {
  const View view = any_view(any_shape());
  const Positions positions = positions_of(view);
  const std::set<std::int64_t> distinct(positions.begin(), positions.end());
  RC_ASSERT(distinct_count(view) == std::ssize(distinct));
  const bool is_whole = std::ssize(distinct) == view.count() && *distinct.rbegin() == view.count() - 1;
  RC_ASSERT(covers(view, view.count()) == (is_whole && view.offset == 0));
}

RC_GTEST_PROP(View, MergedAxesPairTheSameElements, ()) {
  const Shape shape = any_shape();
  std::array views = {any_view(shape), any_view(shape)};
  const auto pairs = pairs_of(views[0], views[1]);
  merge_axes(views);
  RC_ASSERT(pairs_of(views[0], views[1]) == pairs);

  std::array whole = {any_whole_view(shape)};
  merge_axes(whole);
  RC_ASSERT(whole[0].rank() == 1);
}

RC_GTEST_PROP(View, AReindexedOperandPairsTheSameElements, ()) {
  const View from = any_whole_view(any_shape());
  const View to = any_whole_view(any_shape_of(from.count()));
  const View operand = any_view(from.shape);
  if (const auto moved = reindexed(operand, from, to))
    RC_ASSERT(pairs_of(to, *moved) == pairs_of(from, operand));
  RC_ASSERT(reindexed(from, from, to).has_value());
}

TEST(View, SlicesAndBroadcasts) {
  EXPECT_EQ(positions_of(sliced(dense_view({10}), 0, 8, 3, -3)), (Positions{8, 5, 2}));
  EXPECT_EQ(positions_of(broadcast(dense_view({2, 1}), {2, 2, 2})), (Positions{0, 0, 1, 1, 0, 0, 1, 1}));
  EXPECT_ANY_THROW(broadcast(dense_view({2, 3}), {1, 3}));
}

/// Pads the row by 7 on either side, which is farther than one reflection reaches.
std::string padded(std::string_view row, Border border) {
  std::string text;
  for (std::int64_t position = -7; position < std::ssize(row) + 7; ++position) {
    const std::int64_t source = resolve_border(position, std::ssize(row), border);
    text += source < 0 ? '.' : row.at(source);
  }
  return text;
}

TEST(Border, ReachesAnyDistance) {
  EXPECT_EQ(padded("abc", Border::Constant), ".......abc.......");
  EXPECT_EQ(padded("abc", Border::Edge), "aaaaaaaabcccccccc");
  EXPECT_EQ(padded("abc", Border::Reflect), "bcbabcbabcbabcbab");
  EXPECT_EQ(padded("abc", Border::Symmetric), "aabccbaabccbaabcc");
  EXPECT_EQ(padded("abc", Border::Wrap), "cabcabcabcabcabca");
  for (const Border border : {Border::Edge, Border::Reflect, Border::Symmetric, Border::Wrap})
    EXPECT_EQ(padded("a", border), std::string(15, 'a'));
}

}  // namespace
}  // namespace impasto
