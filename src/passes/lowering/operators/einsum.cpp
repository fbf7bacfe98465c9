#include "passes/lowering/operators/einsum.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/movement.h"

namespace impasto::lowering {
namespace {

/// One subscript letter for each axis. The axes of an ellipsis are labelled with digits, which end at 7 so
/// that they align from the right in all operands.
using Labels = std::string;
constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kEllipsisLabels = "01234567";
static_assert(kEllipsisLabels.size() == kMaxRank);

using Extents = std::map<char, std::int64_t>;

struct Labelled {
  Value value;
  Labels labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

Labels among(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels except(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// Parses one term of an equation, and expands its ellipsis, if any, to `count` axes.
Labels parse_term(std::string term, std::int64_t count) {
  const std::size_t dots = term.find(kEllipsis);
  if (dots != std::string::npos) term.erase(dots, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(term, is_letter)) fail("its equation is malformed");
  if (dots != std::string::npos && count > 0) term.insert(dots, kEllipsisLabels.substr(kMaxRank - count));
  return term;
}

std::vector<Labelled> label_operands(const std::string& terms, const std::vector<Value>& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands))
    fail("its equation does not have {} terms", operands.size());
  std::vector<Labelled> labelled;
  std::size_t start = 0;
  for (const Value& operand : operands) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    Labels labels = parse_term(term, operand.rank() - std::ssize(parse_term(term, 0)));
    if (std::ssize(labels) != operand.rank())
      fail("the term {:?} does not fit the shape {}", term, to_string(operand.shape));
    labelled.push_back({operand, std::move(labels)});
  }
  return labelled;
}

Extents extents_of(const std::vector<Labelled>& operands) {
  Extents extents;
  for (const auto& [value, labels] : operands) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      std::int64_t& extent = extents.emplace(labels[axis], 1).first->second;
      extent = broadcast_shapes({extent}, {value.shape[axis]})[0];
    }
  }
  return extents;
}

Shape shape_of(const Labels& labels, const Extents& extents) {
  Shape shape;
  for (const char label : labels) shape.push_back(extents.at(label));
  return shape;
}

/// Returns the labels of the result. Without an arrow, they are the axes of the ellipsis, and then the
/// letters that appear once, in order.
Labels result_labels(const std::string& equation, const Extents& extents) {
  Labels all;
  for (const auto& [label, extent] : extents) all += label;
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    std::erase_if(all, [&](char label) { return std::ranges::count(equation, label) > 1; });
    return all;
  }
  Labels result = parse_term(equation.substr(arrow + 2), std::ssize(among(all, kEllipsisLabels)));
  if (among(all, result).size() != result.size())
    fail("its equation has a new or repeated letter in the result");
  return result;
}

/// Orders the axes as `wanted`, and sums over the others. A repeated label takes the diagonal.
Value arranged(const Labelled& operand, const Labels& wanted, const Extents& extents) {
  const Value full = expand(operand.value, shape_of(operand.labels, extents));
  Labels order = wanted;
  std::vector<int> summed;
  for (const char label : operand.labels) {
    if (has(order, label)) continue;
    summed.push_back(static_cast<int>(order.size()));
    order += label;
  }
  Value view = full;
  view.shape = shape_of(order, extents);
  view.strides.assign(order.size(), 0);
  for (int axis = 0; axis < full.rank(); ++axis)
    view.strides[order.find(operand.labels[axis])] += full.strides[axis];
  return reshape(reduce(Reduce::Kind::Sum, view, summed), shape_of(wanted, extents));
}

/// Contracts two operands over the labels that are not `needed` later.
Labelled contracted(const Labelled& left, const Labelled& right, const Labels& needed,
                    const Extents& extents) {
  const auto distinct = [](const Labels& labels) {
    Labels result;
    for (const char label : labels) result += except({label}, result);
    return result;
  };
  const Labels shared = among(distinct(left.labels), right.labels);
  const Labels batch = among(shared, needed);
  const Labels k_labels = except(shared, needed);
  const Labels rows = among(except(distinct(left.labels), shared), needed);
  const Labels columns = among(except(distinct(right.labels), shared), needed);

  const auto matrices = [&](const Labelled& operand, const Labels& first, const Labels& second) {
    const auto count = [&](const Labels& labels) { return element_count(shape_of(labels, extents)); };
    return reshape(arranged(operand, batch + first + second, extents),
                   {count(batch), count(first), count(second)});
  };
  const Labels labels = batch + rows + columns;
  const Value first = matrices(left, rows, k_labels);
  return {reshape(matmul(first, matrices(right, k_labels, columns)), shape_of(labels, extents)), labels};
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  const std::string text = except(std::string(equation), " ");
  const std::vector<Labelled> labelled = label_operands(text.substr(0, text.find("->")), operands);
  const Extents extents = extents_of(labelled);
  const Labels result = result_labels(text, extents);

  Labelled product = labelled[0];
  for (std::size_t next = 1; next < labelled.size(); ++next) {
    Labels needed = result;
    for (std::size_t later = next + 1; later < labelled.size(); ++later) needed += labelled[later].labels;
    product = contracted(product, labelled[next], needed, extents);
  }
  return arranged(product, result, extents);
}

}  // namespace impasto::lowering
