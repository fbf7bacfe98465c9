#include "passes/lowering/expansion.h"

#include <map>
#include <string>

#include "graph/operations/arithmetic.h"

namespace impasto::lowering {
namespace {

/// The scope of a synthetic node. It belongs to no graph, so it has no producers and caches nothing across
/// plans.
class DetachedScope final : public Scope {
 public:
  explicit DetachedScope(PlanState& plan) : plan_(plan) {}

  const Value& stored(const std::string& name) override { return values_.at(name); }

  const Value& widened(const std::string& name) override {
    const Value& value = stored(name);
    if (value.type != DataType::Float16) return value;
    if (!widened_.contains(name)) widened_.emplace(name, cast(value, DataType::Float32));
    return widened_.at(name);
  }

  Object object(const std::string& name) override { return stored(name); }
  const Node* origin(const std::string& /*name*/) const override { return nullptr; }
  void define(const std::string& name, Object object) override { values_[name] = tensor_in(object, name); }
  bool is_data_dependent(const std::string& /*name*/) const override { return false; }
  bool is_fixed(const std::string& /*name*/) const override { return false; }
  Value once(const std::string& /*key*/, const std::function<Value()>& compute) override { return compute(); }

  std::vector<Object> enter(const Graph& /*branch*/, const std::vector<Object>& /*arguments*/) override {
    fail("it cannot hold a graph");
  }

  PlanState& plan() override { return plan_; }

 private:
  PlanState& plan_;
  std::map<std::string, Value> values_;
  std::map<std::string, Value> widened_;
};

const Operator& row_of(std::string_view op, int opset) {
  const Operator* row = find_operator(op, opset);
  if (row == nullptr) fail("it needs {} of opset {}, which is not supported", op, opset);
  return *row;
}

}  // namespace

Value lower_as(const Call& call, std::string_view op, const std::vector<std::optional<Value>>& inputs,
               const Attributes& attributes, int opset) {
  DetachedScope scope(call.plan());
  Node node{.op = std::string(op), .attributes = attributes, .opset = opset};
  for (const std::optional<Value>& input : inputs) {
    node.inputs.push_back(input ? std::to_string(node.inputs.size()) : "");
    if (input) scope.define(node.inputs.back(), *input);
  }
  return row_of(op, opset).lower(Call(node, scope, call.builder()));
}

Value lower_as(const Call& call, std::string_view op) { return row_of(op, kNewestOpset).lower(call); }

}  // namespace impasto::lowering
