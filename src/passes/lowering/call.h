// The context for lowering one node: its inputs and attributes, and the scope that receives its outputs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "graph/graph.h"
#include "graph/program_builder.h"

namespace impasto::lowering {

using Attributes = decltype(Node::attributes);

/// An ONNX sequence. Its length is known at plan time, so it is only a list of views and emits no step.
using Sequence = std::shared_ptr<const std::vector<Value>>;
/// The value of a name: an empty optional, a tensor or a sequence. A full optional is stored as its content.
using Object = std::variant<std::monostate, Value, Sequence>;

/// The state that all graphs of a model share while one plan is lowered.
struct PlanState {
  int iterations = 0;  ///< The total number of loop iterations that have been unrolled.
  /// The number of subgraph nodes lowered. A node counts each time that it is lowered.
  std::int64_t subgraph_nodes = 0;
  /// A cache of constants that depend only on sizes, such as DFT matrices, which many nodes share.
  std::map<std::string, Tensor> tables;
};

/// The symbol table of a graph, which maps its names to values.
class Scope {
 public:
  virtual ~Scope() = default;

  /// Returns a tensor in its stored type, which for a constant may be float16.
  virtual const Value& stored(const std::string& name) = 0;
  /// Returns a tensor, converted to float32 if it is float16.
  virtual const Value& widened(const std::string& name) = 0;
  /// Works like `stored`, for a name that need not be a tensor.
  virtual Object object(const std::string& name) = 0;
  /// Returns the node that produced a value, or null.
  virtual const Node* origin(const std::string& name) const = 0;
  virtual void define(const std::string& name, Object object) = 0;
  /// Whether the value's shape depends on data that planning cannot read, so that reading it throws.
  virtual bool is_data_dependent(const std::string& name) const = 0;
  /// Whether the value depends on no input of the model, not even on its shape.
  virtual bool is_fixed(const std::string& name) const = 0;
  /// Computes a constant for the first plan, and returns the cached one for later plans.
  virtual Value once(const std::string& key, const std::function<Value()>& compute) = 0;
  /// Lowers a subgraph, and returns its outputs. `arguments` are its first inputs, and the others are the
  /// outer values that it captures.
  virtual std::vector<Object> enter(const Graph& branch, const std::vector<Object>& arguments) = 0;
  virtual PlanState& plan() = 0;
};

class Call {
 public:
  Call(const Node& node, Scope& scope, ProgramBuilder& builder)
      : node_(node), scope_(scope), builder_(builder) {}

  ProgramBuilder& builder() const { return builder_; }
  PlanState& plan() const { return scope_.plan(); }
  const std::string& op() const { return node_.op; }
  int opset() const { return node_.opset; }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool has_input(int index) const { return index < input_count() && !node_.inputs[index].empty(); }
  const Value& input(int index) const { return scope_.widened(input_name(index)); }
  /// Returns an input without converting it, even if it is a float16 constant.
  const Value& weights(int index) const { return scope_.stored(input_name(index)); }
  std::optional<Value> optional_input(int index) const;
  std::vector<Value> inputs() const;
  Object object(int index) const { return scope_.object(input_name(index)); }
  Sequence sequence(int index) const;
  bool is_data_dependent(int index) const { return scope_.is_data_dependent(input_name(index)); }
  /// Returns the producer of an input, if it is the operator `op` or that is empty. This serves to match
  /// decomposed operators.
  std::optional<Call> origin(int index, std::string_view op = {}) const;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }
  /// Returns the name of the first output, which is empty if there is none.
  std::string_view output_name() const { return has_output(0) ? node_.outputs[0] : std::string_view(); }
  /// Sets an output after the first. Does nothing if the node omits that output.
  void set_output(int index, Object object) const;
  /// Sets every output, for an operator whose first need not be a tensor. The operator must return the
  /// result.
  Value with_outputs(const std::vector<Object>& objects) const;

  const Attributes& attributes() const { return node_.attributes; }
  bool has(std::string_view attribute) const { return node_.attributes.contains(attribute); }
  /// These read attributes. An attribute with no fallback is required.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float float32(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  Shape integers(std::string_view name, std::optional<Shape> fallback = {}) const;
  std::vector<float> floats(std::string_view name) const;
  Tensor tensor(std::string_view name, Tensor fallback) const;
  const Graph& graph(std::string_view name) const;
  DataType type(std::string_view name, std::optional<DataType> fallback = {}) const;
  /// Returns the attribute `axis` as a non-negative index into `rank` axes.
  int axis(int rank, std::optional<std::int64_t> fallback = {}) const;

  /// Returns `compute()`, a function of the inputs after the first, reshaped to `shape`. It is cached across
  /// plans if those inputs are constants.
  Value from_parameters(std::string_view what, const Shape& shape,
                        const std::function<Value()>& compute) const;
  /// Returns `compute()`, a function of the inputs at `indices`, some of which may be absent. It is cached
  /// across plans if they are constants.
  Value from_inputs(std::string_view what, std::initializer_list<int> indices,
                    const std::function<Value()>& compute) const;

  /// Lowers a subgraph with `Scope::enter`.
  std::vector<Object> enter(const Graph& branch, const std::vector<Object>& arguments = {}) const {
    return scope_.enter(branch, arguments);
  }

  /// Returns a list that older opsets give as an attribute and newer ones as an input, if the node has
  /// either.
  std::optional<Shape> list(std::string_view attribute, int index) const;

 private:
  const std::string& input_name(int index) const;
  template <class T>
  T attribute(std::string_view name, std::optional<T> fallback, std::string_view kind) const;

  const Node& node_;
  Scope& scope_;
  ProgramBuilder& builder_;
};

/// Returns the tensor in `object`, or throws if it is of another kind. `what` names it in the message.
const Value& tensor_in(const Object& object, std::string_view what);

/// Turns an axis that may be negative into an index from the front. Throws if it is out of range.
int resolve_axis(std::int64_t axis, int rank);
/// Applies `resolve_axis` to each axis. Throws if an axis repeats.
std::vector<int> resolve_axes(const Shape& axes, int rank);
/// Returns the axes in `[first, end)`.
std::vector<int> axis_range(int first, int end);
/// Returns the product of the extents of the axes in `[first, end)`.
std::int64_t span_of(const Shape& shape, int first, int end);

/// Reads, at plan time, an input that lists extents, axes or positions.
Shape read_integers(const Value& list);
/// Throws if the value has fewer than `min_rank` axes.
void require_rank(const View& value, int min_rank);

}  // namespace impasto::lowering
