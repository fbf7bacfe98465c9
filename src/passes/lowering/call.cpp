#include "passes/lowering/call.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "graph/onnx_types.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"

namespace impasto::lowering {

const std::string& Call::input_name(int index) const {
  if (!has_input(index)) fail("its input {} is missing", index + 1);
  return node_.inputs[index];
}

std::optional<Value> Call::optional_input(int index) const {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Sequence Call::sequence(int index) const {
  const Object given = object(index);
  if (!std::holds_alternative<Sequence>(given)) fail("its input {} is not a sequence", index + 1);
  return std::get<Sequence>(given);
}

std::vector<Value> Call::inputs() const {
  std::vector<Value> values;
  values.reserve(input_count());
  for (int index = 0; index < input_count(); ++index) values.push_back(input(index));
  return values;
}

std::optional<Call> Call::origin(int index, std::string_view op) const {
  const Node* node = scope_.origin(input_name(index));
  if (node == nullptr || (!op.empty() && node->op != op)) return std::nullopt;
  return Call(*node, scope_, builder_);
}

void Call::set_output(int index, Object object) const {
  if (has_output(index)) scope_.define(node_.outputs[index], std::move(object));
}

Value Call::with_outputs(const std::vector<Object>& objects) const {
  if (output_count() > std::ssize(objects))
    fail("it has {} outputs, but gives {}", output_count(), objects.size());
  for (int index = 0; index < output_count(); ++index) set_output(index, objects[index]);
  return {};
}

template <class T>
T Call::attribute(std::string_view name, std::optional<T> fallback, std::string_view kind) const {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) {
    if (!fallback) fail("its attribute {} is missing", name);
    return std::move(*fallback);
  }
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("its attribute {} is not {}", name, kind);
  return *value;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  return attribute(name, fallback, "an integer");
}

float Call::float32(std::string_view name, float fallback) const {
  const auto found = node_.attributes.find(name);
  if (found != node_.attributes.end() && std::holds_alternative<std::int64_t>(found->second))
    return static_cast<float>(integer(name));
  return attribute<float>(name, fallback, "a float");
}

std::string Call::text(std::string_view name, std::optional<std::string> fallback) const {
  return attribute(name, std::move(fallback), "text");
}

Shape Call::integers(std::string_view name, std::optional<Shape> fallback) const {
  return attribute(name, std::move(fallback), "a list of integers");
}

std::vector<float> Call::floats(std::string_view name) const {
  return attribute<std::vector<float>>(name, std::nullopt, "a list of floats");
}

Tensor Call::tensor(std::string_view name, Tensor fallback) const {
  return attribute<Tensor>(name, std::move(fallback), "a tensor");
}

const Graph& Call::graph(std::string_view name) const {
  return *attribute<Subgraph>(name, std::nullopt, "a graph");  // The node keeps the graph alive.
}

DataType Call::type(std::string_view name, std::optional<DataType> fallback) const {
  const std::int64_t code = fallback ? integer(name, 0) : integer(name);
  const std::optional<DataType> type = code == 0 ? fallback : from_onnx_type(code);
  if (!type) fail("its attribute {} asks for the {}", name, unsupported_type(code));
  return *type;
}

int Call::axis(int rank, std::optional<std::int64_t> fallback) const {
  return resolve_axis(integer("axis", fallback), rank);
}

Value Call::from_parameters(std::string_view what, const Shape& shape,
                            const std::function<Value()>& compute) const {
  const auto is_fixed = [&](const std::string& name) { return scope_.is_fixed(name); };
  if (!has_output(0) || !std::all_of(node_.inputs.begin() + 1, node_.inputs.end(), is_fixed))
    return reshape(compute(), shape);
  return reshape(scope_.once(fmt::format("{} of {}", what, node_.outputs[0]), compute), shape);
}

Value Call::from_inputs(std::string_view what, std::initializer_list<int> indices,
                        const std::function<Value()>& compute) const {
  const auto is_fixed = [&](int index) { return !has_input(index) || scope_.is_fixed(node_.inputs[index]); };
  if (!has_output(0) || !std::ranges::all_of(indices, is_fixed)) return compute();
  return scope_.once(fmt::format("{} of {}", what, node_.outputs[0]), compute);
}

std::optional<Shape> Call::list(std::string_view attribute, int index) const {
  if (has_input(index)) return read_integers(input(index));
  if (has(attribute)) return integers(attribute);
  return std::nullopt;
}

const Value& tensor_in(const Object& object, std::string_view what) {
  if (!std::holds_alternative<Value>(object)) fail("{} is not a tensor", what);
  return std::get<Value>(object);
}

int resolve_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("a tensor with {} axes has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const Shape& axes, int rank) {
  std::vector<int> resolved;
  for (const std::int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    if (std::ranges::count(resolved, axis) > 0) fail("it names the axis {} twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::int64_t span_of(const Shape& shape, int first, int end) {
  return element_count({shape.begin() + first, shape.begin() + end});
}

Shape read_integers(const Value& list) {
  if (list.rank() > 1 || (is_float(list.type) && list.count() > 0)) {
    fail("an input is {} {} where a list of integers belongs", name_of(list.type), to_string(list.shape));
  }
  return read<std::int64_t>(list);
}

void require_rank(const View& value, int min_rank) {
  if (value.rank() < min_rank)
    fail("it takes at least {} axes, not the shape {}", min_rank, to_string(value.shape));
}

}  // namespace impasto::lowering
