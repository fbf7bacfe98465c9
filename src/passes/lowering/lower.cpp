#include "passes/lowering/lower.h"

#include <algorithm>
#include <list>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "base/elements.h"
#include "base/resource_error.h"
#include "graph/operations/arithmetic.h"
#include "passes/lowering/operator_table.h"

namespace impasto {
namespace {

/// Lowers the nodes of the model's graph, or of one of its subgraphs.
class GraphScope final : public lowering::Scope {
 public:
  GraphScope(const Graph& graph, ProgramBuilder& builder, FoldedConstants& folded,
             FoldedConstants::GraphCache& cache)
      : graph_(graph), builder_(builder), folded_(folded), cache_(cache) {
    names_.reserve(graph.constants.size() + graph.nodes.size());
    for (const auto& [name, tensor] : graph.constants) names_[name] = {.unread = &tensor, .is_fixed = true};
  }

  void lower_nodes() {
    for (const Node& node : graph_.nodes) {
      if (node.opset > lowering::kNewestOpset) builder_.note(lowering::newer_opset_note(node.opset));
      try {
        if (const std::string* error = deferred_error_in(node); error != nullptr && node.op != "ScatterND") {
          defer_error(node, *error);
        } else if (std::ranges::all_of(node.inputs,
                                       [&](const std::string& name) { return is_fixed(name); })) {
          fold(node);
        } else {
          lower_node(node);
        }
      } catch (const ResourceError& error) {
        fail_for_resources("{}: {}", describe(node), error.what());
      } catch (const Error& error) {
        const std::string message = fmt::format("{}: {}", describe(node), error.what());
        if (node.op != "NonZero") fail("{}", message);
        defer_error(node, deferred_errors_.emplace_back(message));
      }
    }
  }

  const Value& stored(const std::string& name) override {
    const auto found = names_.find(name);
    if (found == names_.end()) fail("nothing gives the value {:?}", name);
    const Value* value = std::get_if<Value>(&object_of(found->second));
    if (value == nullptr) fail("{:?} is a sequence or an empty optional, not a tensor", name);
    return *value;
  }

  const Value& widened(const std::string& name) override {
    const Value& value = stored(name);
    if (value.type != DataType::Float16) return value;
    if (const auto found = widened_.find(name); found != widened_.end()) return found->second;
    std::optional<Value> wide = find_cached(cache_.widened, name);
    if (!wide) {
      wide = cast(value, DataType::Float32);
      if (is_fixed(name)) store_cached(cache_.widened, name, *wide);
    }
    return widened_.emplace(name, std::move(*wide)).first->second;
  }

  lowering::Object object(const std::string& name) override {
    const auto found = names_.find(name);
    return found != names_.end() ? object_of(found->second) : stored(name);
  }

  const Node* origin(const std::string& name) const override {
    const auto found = names_.find(name);
    return found == names_.end() ? nullptr : found->second.origin;
  }

  /// `name` must be a string that the graph owns, since the table keeps a view of it.
  void define(const std::string& name, lowering::Object object) override {
    Named& named = names_[name];
    named.object = std::move(object);
    named.unread = nullptr;
  }

  bool is_data_dependent(const std::string& name) const override {
    return deferred_error_of(name) != nullptr;
  }

  bool is_fixed(const std::string& name) const override {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second.is_fixed : name.empty();
  }

  Value once(const std::string& key, const std::function<Value()>& compute) override {
    if (std::optional<Value> known = find_cached(cache_.derived, key)) return *known;
    Value value = compute();
    store_cached(cache_.derived, key, value);
    return value;
  }

  std::vector<lowering::Object> enter(const Graph& branch,
                                      const std::vector<lowering::Object>& arguments) override {
    GraphScope inner(branch, builder_, folded_, folded_.branches[&branch]);
    inner.plan_ = plan_;
    plan_->subgraph_nodes += std::ssize(branch.nodes);
    for (std::size_t index = 0; index < branch.inputs.size(); ++index) {
      const std::string& name = branch.inputs[index].name;
      const bool is_captured = index >= arguments.size();
      inner.define(name, is_captured ? object(name) : arguments[index]);
      inner.names_[name].is_fixed = is_captured && is_fixed(name);
    }
    inner.lower_nodes();
    std::vector<lowering::Object> results;
    for (const TensorInfo& output : branch.outputs) results.push_back(inner.object(output.name));
    return results;
  }

  lowering::PlanState& plan() override { return *plan_; }

  std::vector<Value> outputs() {
    std::vector<Value> values;
    values.reserve(graph_.outputs.size());
    for (const TensorInfo& output : graph_.outputs) values.push_back(stored(output.name));
    return values;
  }

  /// Returns the type of an output that declares none. Programs compute float16 as float32, so this traces
  /// the value back to where its type was chosen.
  DataType nominal_type(const std::string& output) {
    if (stored(output).type != DataType::Float32) return stored(output).type;
    const std::string* name = &output;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (std::ranges::count(node->outputs, *name) == 0) continue;
      const lowering::Call call(*node, *this, builder_);
      for (const char* attribute : {"to", "dtype", "output_dtype"}) {
        if (call.integer(attribute, 0) != 0) return call.type(attribute);
      }
      if (node->op == "ConstantOfShape") return call.tensor("value", {}).type();
      name = type_source(*node);
      if (name == nullptr) return DataType::Float32;
    }
    const auto input = std::ranges::find(graph_.inputs, *name, &TensorInfo::name);
    return input != graph_.inputs.end() ? input->type : stored(*name).type;
  }

 private:
  struct Named {
    lowering::Object object;
    const Tensor* unread = nullptr;  ///< A graph constant that becomes `object` on its first use.
    const Node* origin = nullptr;
    const std::string* deferred_error = nullptr;
    bool is_fixed = false;
  };

  /// A `NonZero` of the picture has no static shape, and nor has what is computed from it. That is an error
  /// only once such a value is read, since the `ScatterND` of a masked assignment does without them.
  void defer_error(const Node& node, const std::string& error) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) names_[name] = {.origin = &node, .deferred_error = &error};
    }
  }

  const std::string* deferred_error_of(const std::string& name) const {
    const auto found = deferred_errors_.empty() ? names_.end() : names_.find(name);
    return found == names_.end() ? nullptr : found->second.deferred_error;
  }

  const std::string* deferred_error_in(const Node& node) const {
    for (const std::string& name : node.inputs) {
      if (const std::string* error = deferred_error_of(name)) return error;
    }
    return nullptr;
  }

  const lowering::Object& object_of(Named& named) {
    if (named.deferred_error != nullptr) fail("{}", *named.deferred_error);
    if (named.unread != nullptr) named.object = builder_.constant(*std::exchange(named.unread, nullptr));
    return named.object;
  }

  bool is_tensor(const std::string& name) {
    const auto found = names_.find(name);
    return found != names_.end() && std::holds_alternative<Value>(object_of(found->second));
  }

  /// Returns the input that determines the type of a node's floating-point outputs, or null.
  const std::string* type_source(const Node& node) {
    if (node.op == "CastLike" || node.op == "OneHot") return &node.inputs.back();
    const auto found = std::ranges::find_if(node.inputs, [&](const std::string& name) {
      return is_tensor(name) && working_type(stored(name).type) == DataType::Float32;
    });
    return found == node.inputs.end() ? nullptr : &*found;
  }

  void lower_node(const Node& node) {
    const lowering::Operator* row = lowering::find_operator(node.op, node.opset);
    if (row == nullptr) fail("it is not supported");
    builder_.name_steps(label(node));
    const lowering::Call call(node, *this, builder_);
    if (Value first = row->lower(call); first.builder != nullptr) call.set_output(0, std::move(first));
    if (!call.has_output(0)) return;
    if (const auto found = names_.find(node.outputs[0]); found != names_.end()) found->second.origin = &node;
  }

  /// Lowers a node that is the same in every plan, unless an earlier plan has cached its results.
  void fold(const Node& node) {
    const bool was_folded = std::ranges::all_of(node.outputs, [&](const std::string& name) {
      const std::optional<Value> value = find_cached(cache_.results, name);
      if (value) define(name, *value);
      return value || name.empty();
    });
    if (!was_folded) lower_node(node);
    for (const std::string& name : node.outputs) {
      if (!is_tensor(name) || !builder_.is_constant(stored(name))) continue;
      names_[name].is_fixed = true;
      if (!was_folded) store_cached(cache_.results, name, stored(name));
    }
  }

  /// Caches a constant. A value that was too costly for the host, and so remains a step, is skipped.
  void store_cached(FoldedConstants::Entries& entries, const std::string& name, const Value& value) {
    if (builder_.is_constant(value)) entries[name] = {builder_.watch(value), value};
  }

  /// Looks up a cached constant. Returns nullopt if no earlier plan had to compute it.
  std::optional<Value> find_cached(const FoldedConstants::Entries& entries, const std::string& name) {
    const auto found = entries.find(name);
    if (found == entries.end() || !found->second.first->has_value()) return std::nullopt;
    const auto& [elements, view] = found->second;
    Value value{view, &builder_};
    value.storage = builder_.constant(**elements).storage;
    return value;
  }

  const Graph& graph_;
  ProgramBuilder& builder_;
  FoldedConstants& folded_;
  FoldedConstants::GraphCache& cache_;
  std::pmr::monotonic_buffer_resource memory_;
  /// An export may have tens of thousands of long names, so the keys are views of the graph's own strings.
  std::pmr::unordered_map<std::string_view, Named> names_{&memory_};
  std::unordered_map<std::string, Value> widened_;
  std::list<std::string> deferred_errors_;
  std::shared_ptr<lowering::PlanState> plan_ = std::make_shared<lowering::PlanState>();
};

/// Adds a program input. Any floating-point type may stand in for another. Declared extents are not enforced,
/// since most files state only the size that they were exported at.
Value add_input(ProgramBuilder& builder, const TensorInfo& declared, const InputSpec& given) {
  if (given.type != declared.type && !(is_float(given.type) && is_float(declared.type))) {
    fail("the input {:?} is {}, but the model takes {}", declared.name, name_of(given.type),
         name_of(declared.type));
  }
  if (declared.has_shape && given.shape.size() != declared.shape.size()) {
    fail("the input {:?} has the shape {}, but the model takes {}", declared.name, to_string(given.shape),
         to_string(declared.shape));
  }
  builder.name_steps(declared.name);
  return cast(builder.add_input(declared.name, given.type, given.shape, given.value), declared.type);
}

}  // namespace

void FoldedConstants::inherit(FoldedConstants& other) {
  const std::scoped_lock lock(mutex, other.mutex);
  outermost = other.outermost;
  branches = other.branches;
}

Program lower(const Graph& graph, std::span<const InputSpec> inputs, FoldedConstants& folded,
              const LoweringOptions& options) {
  if (inputs.size() != graph.inputs.size())
    fail("the model has {} inputs, not {}", graph.inputs.size(), inputs.size());
  const std::scoped_lock lock(folded.mutex);
  ProgramBuilder builder(options.evaluate, options.planar_channel_limit);
  GraphScope scope(graph, builder, folded, folded.outermost);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    scope.define(graph.inputs[index].name, add_input(builder, graph.inputs[index], inputs[index]));
  }
  scope.lower_nodes();
  for (const TensorInfo& output : graph.outputs) {
    builder.name_steps(output.name);
    builder.add_output(scope.stored(output.name),
                       output.has_type ? output.type : scope.nominal_type(output.name));
  }
  return std::move(builder).finish(options.folding);
}

std::vector<Value> lower_into(ProgramBuilder& builder, const Graph& graph, std::span<const Value> inputs) {
  FoldedConstants folded;
  GraphScope scope(graph, builder, folded, folded.outermost);
  for (std::size_t index = 0; index < inputs.size(); ++index)
    scope.define(graph.inputs[index].name, inputs[index]);
  scope.lower_nodes();
  return scope.outputs();
}

}  // namespace impasto
