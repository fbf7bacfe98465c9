#include "passes/lowering/lower.h"

#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "passes/lowering/operator_table.h"

namespace impasto {
namespace {

using lowering::Call;

void check_input(const TensorInfo& declared, const InputSpec& given) {
  if (given.type != declared.type && !(is_real(given.type) && is_real(declared.type))) {
    fail("the input {:?} is {}, but the model takes {}", declared.name, name_of(given.type),
         name_of(declared.type));
  }
  if (declared.has_shape && given.shape.size() != declared.shape.size()) {
    fail("the input {:?} has the shape {}, but the model takes {}", declared.name, to_string(given.shape),
         to_string(declared.shape));
  }
}

class GraphLowering final : public lowering::Scope {
 public:
  GraphLowering(const Graph& graph, FoldedConstants& folded, const LoweringOptions& options)
      : graph_(graph), folded_(folded), builder_(options.evaluate, options.planar_channel_limit) {}

  Program run(std::span<const InputSpec> inputs) && {
    if (inputs.size() != graph_.inputs.size()) {
      fail("the model has {} inputs, not {}", graph_.inputs.size(), inputs.size());
    }
    for (std::size_t index = 0; index < inputs.size(); ++index)
      add_input(graph_.inputs[index], inputs[index]);
    for (const Node& node : graph_.nodes) add_node(node);
    for (const TensorInfo& output : graph_.outputs) {
      builder_.name_steps(output.name);
      builder_.add_output(stored(output.name), output.type);
    }
    return std::move(builder_).finish();
  }

  const Value& stored(const std::string& name) override {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto constant = graph_.constants.find(name);
    if (constant == graph_.constants.end()) fail("nothing gives the value {:?}", name);
    return values_[name] = builder_.constant(constant->second);
  }

  const Value& widened(const std::string& name) override {
    const Value& value = stored(name);
    if (value.type != DataType::Float16) return value;
    if (const auto found = widened_.find(name); found != widened_.end()) return found->second;
    std::optional<Value> wide = recall(folded_.widened, name);
    if (!wide) {
      wide = cast(value, DataType::Float32);
      if (is_fixed(name)) remember(folded_.widened, name, *wide);
    }
    return widened_[name] = std::move(*wide);
  }

  void define(const std::string& name, Value value) override { values_[name] = std::move(value); }

 private:
  void add_input(const TensorInfo& declared, const InputSpec& given) {
    check_input(declared, given);
    builder_.name_steps(declared.name);
    define(declared.name,
           cast(builder_.add_input(declared.name, given.type, given.shape, given.value), declared.type));
  }

  void add_node(const Node& node) {
    try {
      if (std::ranges::all_of(node.inputs, [&](const std::string& name) { return is_fixed(name); })) {
        fold(node);
      } else {
        lower_node(node);
      }
    } catch (const Error& error) {
      fail("{}: {}", describe(node), error.what());
    }
  }

  void lower_node(const Node& node) {
    const lowering::Operator* row = lowering::find_operator(node.op, node.opset);
    if (row == nullptr) fail("it is not supported");
    builder_.name_steps(label(node));
    const Call call(node, *this, builder_);
    call.set_output(0, row->lower(call));
  }

  /// Lowers a node that is the same in every plan, unless an earlier plan left its results.
  void fold(const Node& node) {
    const auto is_at_hand = [&](const std::string& name) {
      return name.empty() || folded_.values.contains(name);
    };
    const bool was_folded = std::ranges::all_of(node.outputs, is_at_hand);
    if (!was_folded) lower_node(node);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      if (was_folded) {
        define(name, *recall(folded_.values, name));
      } else {
        remember(folded_.values, name, stored(name));
      }
    }
  }

  /// Whether the value depends on no input, not even on its shape.
  bool is_fixed(const std::string& name) const {
    return name.empty() || graph_.constants.contains(name) || folded_.values.contains(name);
  }

  /// Passes over what was too much work for the host and became a step.
  void remember(FoldedConstants::Entries& entries, const std::string& name, const Value& value) {
    if (builder_.is_constant(value)) entries.try_emplace(name, builder_.tensor_of(value), value);
  }

  std::optional<Value> recall(const FoldedConstants::Entries& entries, const std::string& name) {
    const auto found = entries.find(name);
    if (found == entries.end()) return std::nullopt;
    Value value{found->second.second, &builder_};
    value.storage = builder_.constant(found->second.first).storage;
    return value;
  }

  const Graph& graph_;
  FoldedConstants& folded_;
  Builder builder_;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, Value> widened_;
};

}  // namespace

Program lower(const Graph& graph, std::span<const InputSpec> inputs, FoldedConstants& folded,
              const LoweringOptions& options) {
  const std::scoped_lock lock(folded.mutex);
  return GraphLowering(graph, folded, options).run(inputs);
}

}  // namespace impasto
