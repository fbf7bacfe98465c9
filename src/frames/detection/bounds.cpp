#include "frames/detection/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace impasto::detection {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr ValueRange kUnbounded{-kInfinity, kInfinity};

ValueRange product(ValueRange a, ValueRange b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

class IntervalAnalysis {
 public:
  explicit IntervalAnalysis(const GraphIndex& index) : index_(index) {
    for (const Node& node : index.graph().nodes) {
      const ValueRange bounds = of_result(node);
      if (bounds == kUnbounded) continue;
      for (const std::string& output : node.outputs) known_[output] = bounds;
    }
  }

  ValueRange of(const std::string& value) const {
    const auto found = known_.find(value);
    return found == known_.end() ? kUnbounded : found->second;
  }

 private:
  ValueRange of_input(const Node& node, std::size_t input) const {
    const std::vector<double> numbers = index_.numbers(node, input);
    if (!numbers.empty()) return {std::ranges::min(numbers), std::ranges::max(numbers)};
    return input < node.inputs.size() ? of(node.inputs[input]) : kUnbounded;
  }

  ValueRange of_result(const Node& node) const {
    const std::string& op = node.op;
    if (preserves_range(node)) return of(node.inputs[0]);
    if (op == "Sigmoid" || op == "HardSigmoid" || op == "Softmax") return {0, 1};
    if (op == "Equal" || op == "Greater" || op == "Less") return {0, 1};
    if (op == "Tanh" || op == "Softsign") return {-1, 1};
    if (op == "Relu") return {0, std::max(of_input(node, 0).high, 0.0)};
    if (op == "Abs" || op == "Exp" || op == "Softplus" || op == "Sqrt") return {0, kInfinity};
    if (op == "Clip") return clipped(node);
    if (op == "Concat") return hull(node);
    if (op == "Add" || op == "Sub" || op == "Mul" || op == "Div" || op == "Max" || op == "Min")
      return node.inputs.size() == 2 ? arithmetic(node) : kUnbounded;
    return kUnbounded;
  }

  ValueRange clipped(const Node& node) const {
    const ValueRange value = of_input(node, 0);
    return {std::max(value.low, float_attribute(node, "min").value_or(of_input(node, 1).low)),
            std::min(value.high, float_attribute(node, "max").value_or(of_input(node, 2).high))};
  }

  ValueRange hull(const Node& node) const {
    ValueRange all{kInfinity, -kInfinity};
    for (const std::string& part : node.inputs)
      all = {std::min(all.low, of(part).low), std::max(all.high, of(part).high)};
    return all;
  }

  ValueRange arithmetic(const Node& node) const {
    const ValueRange a = of_input(node, 0);
    const ValueRange b = of_input(node, 1);
    if (node.op == "Add") return {a.low + b.low, a.high + b.high};
    if (node.op == "Sub") return {a.low - b.high, a.high - b.low};
    if (node.op == "Mul") return product(a, b);
    if (node.op == "Max") return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (node.op == "Min") return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (a.low >= 0 && is_sum(node.inputs[1])) return {0, 1};  // This is a decomposed softmax.
    return b.low >= 0 ? product(a, {1 / b.high, 1 / b.low}) : kUnbounded;
  }

  bool is_sum(const std::string& value) const {
    const Node* node = index_.producer(value);
    while (node != nullptr && preserves_range(*node)) node = index_.producer(node->inputs[0]);
    return node != nullptr && node->op == "ReduceSum";
  }

  const GraphIndex& index_;
  std::unordered_map<std::string_view, ValueRange> known_;
};

}  // namespace

ValueRange bounds_of(const GraphIndex& index, const std::string& value) {
  return IntervalAnalysis(index).of(value);
}

bool spans(ValueRange bounds, ValueRange range) {
  const double slack = (range.high - range.low) / 100;
  return std::abs(bounds.low - range.low) <= slack && std::abs(bounds.high - range.high) <= slack;
}

}  // namespace impasto::detection
