// Branches and loops. Lowering picks the branch and unrolls the loop, so a program is straight-line code.
#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "base/resource_error.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"

namespace impasto::lowering {
namespace {

// Both limits apply to all loops of a plan together, since nested loops multiply.
constexpr int kMaxIterations = 10'000;
constexpr std::int64_t kMaxUnrolledNodes = 250'000;

/// Reads a condition or a trip count at plan time. `what` names it in messages.
std::int64_t read_at_plan_time(const Object& object, DataType type, std::string_view what) {
  const Value& value = tensor_in(object, what);
  if (value.type != type || value.count() != 1)
    fail("{} is {} {}, not one {}", what, name_of(value.type), to_string(value.shape), name_of(type));
  try {
    return read_scalar<std::int64_t>(value);
  } catch (const ResourceError&) {
    throw;
  } catch (const Error& error) {
    fail("{} must be known when planning, but {}", what, error.what());
  }
}

bool holds(const Object& condition) {
  return read_at_plan_time(condition, DataType::Bool, "its condition") != 0;
}

Value branch(const Call& call) {
  const std::vector<Object> outputs =
      call.enter(call.graph(holds(call.object(0)) ? "then_branch" : "else_branch"));
  if (outputs.empty() || std::ssize(outputs) != call.output_count())
    fail("it has {} outputs, and its branch {}", call.output_count(), outputs.size());
  return call.with_outputs(outputs);
}

[[noreturn]] void refuse_unrolling() {
  fail("the model's loops unroll to more than {} iterations or {} nodes", kMaxIterations, kMaxUnrolledNodes);
}

/// The graph in a node's attribute `body`. The outer values that it captures are the last inputs of both.
class LoopBody {
 public:
  explicit LoopBody(const Call& call) : call_(call), graph_(call.graph("body")) {}

  /// Returns the number of the body's inputs, without the captured values.
  int parameter_count() const {
    return static_cast<int>(std::ranges::count(graph_.inputs, true, &TensorInfo::has_type));
  }
  /// Returns the number of the node's inputs, without the captured values.
  int argument_count() const {
    return call_.input_count() - (static_cast<int>(graph_.inputs.size()) - parameter_count());
  }
  int output_count() const { return static_cast<int>(graph_.outputs.size()); }

  void require(bool fits) const {
    if (fits) return;
    fail("a body with {} inputs and {} outputs does not fit its {} inputs and {} outputs", parameter_count(),
         output_count(), argument_count(), call_.output_count());
  }

  /// Whether the body of a Loop outputs a constant as its condition, or only forwards the one that it
  /// received.
  bool has_fixed_condition() const {
    const std::string* name = &graph_.outputs[0].name;
    for (const Node& node : graph_.nodes | std::views::reverse) {
      if (node.op == "Identity" && !node.inputs.empty() && std::ranges::count(node.outputs, *name) > 0)
        name = &node.inputs.front();
    }
    return *name == graph_.inputs[1].name || graph_.constants.contains(*name);
  }

  /// Throws before unrolling if this many more iterations would exceed the limit.
  void expect(std::int64_t iterations) const {
    if (iterations > kMaxIterations - call_.plan().iterations) refuse_unrolling();
  }

  std::vector<Object> iterate(const std::vector<Object>& arguments) const {
    PlanState& plan = call_.plan();
    if (++plan.iterations > kMaxIterations || plan.subgraph_nodes > kMaxUnrolledNodes) refuse_unrolling();
    return call_.enter(graph_, arguments);
  }

  /// Stacks, along a new axis, the values of one scan output from all iterations.
  Value stacked(int output, std::vector<Value> parts, std::int64_t axis = 0) const {
    if (parts.empty()) {  // With no iterations, only the declaration gives the type and the shape.
      const TensorInfo& declared = graph_.outputs[output];
      Shape shape = declared.shape;
      std::ranges::replace(shape, TensorInfo::kAnySize, 0);
      shape.insert(shape.begin() + resolve_axis(axis, static_cast<int>(shape.size()) + 1), 0);
      return filled(call_.builder(), working_type(declared.type), shape, 0);
    }
    const int position = resolve_axis(axis, parts[0].rank() + 1);
    for (Value& part : parts) {
      if (part.rank() < position) fail("an output of its body changes its rank");
      part = insert_axis(cast(part, part.type), position);
    }
    return concat(std::move(parts), position);
  }

 private:
  const Call& call_;
  const Graph& graph_;
};

/// Moves the last elements of `results` to the ends of `lists`, one to each.
void collect(std::vector<Object>& results, std::vector<std::vector<Value>>& lists) {
  for (auto list = lists.rbegin(); list != lists.rend(); ++list, results.pop_back())
    list->push_back(tensor_in(results.back(), "an output of its body"));
}

/// Unrolls a Loop, whose body takes (iteration, condition, carried...) and returns (condition, carried...,
/// scanned...).
Value unroll_loop(const Call& call) {
  const LoopBody body(call);
  const int carried = body.parameter_count() - 2;
  body.require(carried >= 0 && std::max(body.argument_count(), 2) == carried + 2 &&
               body.output_count() > carried);
  const auto is_given = [&](int index) { return index < body.argument_count() && call.has_input(index); };
  const std::int64_t trips = is_given(0)
                                 ? read_at_plan_time(call.object(0), DataType::Int64, "its trip count")
                                 : std::numeric_limits<std::int64_t>::max();

  std::vector<Object> state{is_given(1) ? call.object(1) : filled(call.builder(), DataType::Bool, {}, 1)};
  for (int index = 0; index < carried; ++index) state.push_back(call.object(2 + index));
  std::vector<std::vector<Value>> scanned(body.output_count() - 1 - carried);
  for (std::int64_t trip = 0; trip < trips && holds(state[0]); ++trip) {
    state.insert(state.begin(), filled(call.builder(), DataType::Int64, {}, static_cast<double>(trip)));
    state = body.iterate(state);
    collect(state, scanned);
    if (trip == 0 && body.has_fixed_condition() && holds(state[0])) body.expect(trips - 1);
  }

  state.erase(state.begin());
  for (std::vector<Value>& parts : scanned)
    state.emplace_back(body.stacked(static_cast<int>(state.size()) + 1, std::move(parts)));
  return call.with_outputs(state);
}

/// Reads an attribute that has a number for each of `count` scan inputs or outputs.
Shape scan_settings(const Call& call, std::string_view name, std::size_t count) {
  Shape settings = call.integers(name, Shape(count));
  if (settings.size() != count) fail("its {} has {} numbers, not {}", name, settings.size(), count);
  return settings;
}

/// Returns the scan inputs, each with its scan axis first and running in the direction of the scan.
std::vector<Value> scanned_inputs(const Call& call, int first, int count) {
  const Shape axes = scan_settings(call, "scan_input_axes", count);
  const Shape directions = scan_settings(call, "scan_input_directions", count);
  std::vector<Value> inputs;
  for (int index = 0; index < count; ++index) {
    const Value& given = call.input(first + index);
    const Value x = move_axis(given, resolve_axis(axes[index], given.rank()), 0);
    inputs.push_back(directions[index] != 0 ? slice(x, 0, x.shape[0] - 1, x.shape[0], -1) : x);
    if (x.shape[0] != inputs[0].shape[0])
      fail("it scans axes of the different extents {} and {}", inputs[0].shape[0], x.shape[0]);
  }
  return inputs;
}

/// Unrolls a Scan, whose body takes (carried..., slices...) and returns (carried..., scanned...).
Value unroll_scan(const Call& call) {
  const LoopBody body(call);
  const int count = body.argument_count();
  const std::int64_t sliced = call.integer("num_scan_inputs");
  body.require(body.parameter_count() == count && sliced >= 1 && sliced <= count &&
               body.output_count() >= count - sliced);
  const int carried = count - static_cast<int>(sliced);
  const std::vector<Value> inputs = scanned_inputs(call, carried, count - carried);
  body.expect(inputs[0].shape[0]);

  std::vector<Object> state(carried);
  for (int index = 0; index < carried; ++index) state[index] = call.object(index);
  std::vector<std::vector<Value>> scanned(body.output_count() - carried);
  for (std::int64_t trip = 0; trip < inputs[0].shape[0]; ++trip) {
    for (const Value& input : inputs) state.emplace_back(pick(input, 0, trip));
    state = body.iterate(state);
    collect(state, scanned);
  }

  const Shape axes = scan_settings(call, "scan_output_axes", scanned.size());
  const Shape directions = scan_settings(call, "scan_output_directions", scanned.size());
  for (int index = 0; index < std::ssize(scanned); ++index) {
    if (directions[index] != 0) std::ranges::reverse(scanned[index]);
    state.emplace_back(body.stacked(carried + index, std::move(scanned[index]), axes[index]));
  }
  return call.with_outputs(state);
}

/// Unrolls a SequenceMap, whose body takes one element of each input sequence, and each input tensor whole.
Value sequence_map(const Call& call) {
  const LoopBody body(call);
  body.require(body.parameter_count() == body.argument_count() && body.argument_count() > 0);
  const std::size_t length = call.sequence(0)->size();
  body.expect(static_cast<std::int64_t>(length));

  std::vector<std::vector<Value>> mapped(body.output_count());
  for (std::size_t position = 0; position < length; ++position) {
    std::vector<Object> arguments;
    for (int index = 0; index < body.argument_count(); ++index) {
      Object& argument = arguments.emplace_back(call.object(index));
      if (!std::holds_alternative<Sequence>(argument)) continue;
      const Sequence elements = std::get<Sequence>(argument);
      if (elements->size() != length) fail("its sequences have {} and {} elements", length, elements->size());
      argument = (*elements)[position];
    }
    std::vector<Object> results = body.iterate(arguments);
    collect(results, mapped);
  }
  std::vector<Object> outputs;
  for (std::vector<Value>& elements : mapped) {
    for (Value& element : elements) element = cast(element, element.type);  // Widens float16 constants.
    outputs.emplace_back(std::make_shared<const std::vector<Value>>(std::move(elements)));
  }
  return call.with_outputs(outputs);
}

constexpr auto kControlFlowOperators = std::to_array<Operator>({
    {"If", 1, Operator::kMany, "then_branch else_branch", branch, Operator::kMany},
    {"Loop", 1, Operator::kMany, "body", unroll_loop, Operator::kMany},
    {"Scan", 9, Operator::kMany,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     unroll_scan, Operator::kMany},
    {"SequenceMap", 17, Operator::kMany, "body", sequence_map, Operator::kMany},
});

}  // namespace

Operators control_flow_operators() { return kControlFlowOperators; }

}  // namespace impasto::lowering
