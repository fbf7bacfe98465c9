// What the lowering of one operator sees: the inputs and attributes of a node, and a place for its outputs.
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

/// An ONNX sequence. Its length is known when planning, so it is only a list of views and makes no step.
using Sequence = std::shared_ptr<const std::vector<Value>>;
/// What a name stands for: an empty optional, a tensor or a sequence. A full optional is its content.
using Object = std::variant<std::monostate, Value, Sequence>;

/// What all the graphs of a model share while one plan is lowered.
struct PlanState {
  int iterations = 0;               ///< Of all loops so far.
  std::int64_t subgraph_nodes = 0;  ///< The nodes of a subgraph count each time that it is lowered.
  /// Constants that depend only on sizes, such as DFT matrices. Many nodes use each.
  std::map<std::string, Tensor> tables;
};

/// The values that the names of a graph stand for.
class Scope {
 public:
  virtual ~Scope() = default;

  /// As it is stored: a constant may be float16.
  virtual const Value& stored(const std::string& name) = 0;
  /// Never float16.
  virtual const Value& widened(const std::string& name) = 0;
  /// As `stored`, for a name that need not be a tensor.
  virtual Object object(const std::string& name) = 0;
  /// The node that gave a value, or null.
  virtual const Node* origin(const std::string& name) const = 0;
  virtual void define(const std::string& name, Object object) = 0;
  /// Whether the value depends on no input of the model, not even on its shape.
  virtual bool is_fixed(const std::string& name) const = 0;
  /// Computes a constant for the first plan, and gives it again to the later ones.
  virtual Value once(const std::string& key, const std::function<Value()>& compute) = 0;
  /// Lowers a graph that a node holds, and gives its outputs. `arguments` are its first inputs, and the
  /// others are the outer values that it captures.
  virtual std::vector<Object> enter(const Graph& branch, const std::vector<Object>& arguments) = 0;
  virtual PlanState& plan() = 0;
};

class Call {
 public:
  Call(const Node& node, Scope& scope, ProgramBuilder& builder)
      : node_(node), scope_(scope), builder_(builder) {}

  ProgramBuilder& builder() const { return builder_; }
  PlanState& plan() const { return scope_.plan(); }
  int opset() const { return node_.opset; }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool has_input(int index) const { return index < input_count() && !node_.inputs[index].empty(); }
  const Value& input(int index) const { return scope_.widened(input_name(index)); }
  /// An input that is read in place, even if it is a float16 constant.
  const Value& weights(int index) const { return scope_.stored(input_name(index)); }
  std::optional<Value> optional_input(int index) const;
  std::vector<Value> inputs() const;
  Object object(int index) const { return scope_.object(input_name(index)); }
  Sequence sequence(int index) const;
  /// The node that gave an input, if it is this operator. It shows what an exporter has spelled out.
  std::optional<Call> origin(int index, std::string_view op) const;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }
  /// Of the first output; empty if there is none.
  std::string_view output_name() const { return has_output(0) ? node_.outputs[0] : std::string_view(); }
  /// For the outputs after the first. Does nothing if the node leaves that one out.
  void set_output(int index, Object object) const;
  /// Sets every output, for an operator whose first need not be a tensor. The operator returns the result.
  Value with_outputs(const std::vector<Object>& objects) const;

  const Attributes& attributes() const { return node_.attributes; }
  bool has(std::string_view attribute) const { return node_.attributes.contains(attribute); }
  /// An attribute with no fallback is required.
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  Shape integers(std::string_view name, std::optional<Shape> fallback = {}) const;
  std::vector<float> reals(std::string_view name) const;
  Tensor tensor(std::string_view name, Tensor fallback) const;
  const Graph& graph(std::string_view name) const;
  DataType type(std::string_view name, std::optional<DataType> fallback = {}) const;
  /// The attribute `axis`, counted from the front of `rank` axes.
  int axis(int rank, std::optional<std::int64_t> fallback = {}) const;

  /// What `compute` makes of the inputs after the first, in this shape. Plans share it if those are
  /// constants.
  Value from_parameters(std::string_view what, const Shape& shape,
                        const std::function<Value()>& compute) const;
  /// What `compute` makes of these inputs, some of which may be absent. Plans share it if they are constants.
  Value from_inputs(std::string_view what, std::initializer_list<int> indices,
                    const std::function<Value()>& compute) const;

  /// See `Scope::enter`.
  std::vector<Object> enter(const Graph& branch, const std::vector<Object>& arguments = {}) const {
    return scope_.enter(branch, arguments);
  }

  /// A list that older opsets give as an attribute and newer ones as an input, if the node has either.
  std::optional<Shape> list(std::string_view attribute, int index) const;

 private:
  const std::string& input_name(int index) const;
  template <class T>
  T attribute(std::string_view name, std::optional<T> fallback, std::string_view kind) const;

  const Node& node_;
  Scope& scope_;
  ProgramBuilder& builder_;
};

/// Refuses an object of another kind. `what` names it in the message.
const Value& tensor_in(const Object& object, std::string_view what);

/// Counts from the front an axis that may count from the back.
int resolve_axis(std::int64_t axis, int rank);
/// Likewise, for axes that must all differ.
std::vector<int> resolve_axes(const Shape& axes, int rank);
/// The axes from `first` up to, and not including, `end`.
std::vector<int> axis_range(int first, int end);
/// The number of elements that these axes span.
std::int64_t span_of(const Shape& shape, int first, int end);

/// The elements of an input that holds extents, axes or positions.
Shape read_integers(const Value& list);
/// Refuses a value with fewer axes.
void require_rank(const View& value, int least);

}  // namespace impasto::lowering
