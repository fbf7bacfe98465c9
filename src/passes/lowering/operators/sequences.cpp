// Sequences and optionals. Their lengths and positions are known at plan time, so only a concatenation emits
// a step.
#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"

namespace impasto::lowering {
namespace {

void check_sequence_length(std::int64_t length) {
  constexpr std::int64_t kMaxLength = 1 << 16;
  if (length > kMaxLength) fail("its sequence has {} elements; the limit is {}", length, kMaxLength);
}

Value give_sequence(const Call& call, std::vector<Value> elements) {
  check_sequence_length(std::ssize(elements));
  for (const Value& element : elements) require_same_type(element, elements[0]);
  return call.with_outputs({std::make_shared<const std::vector<Value>>(std::move(elements))});
}

/// Reads the input `index` as a position from 0 to `last`, which is also its default. A negative one counts
/// from the end.
std::int64_t sequence_position(const Call& call, int index, std::int64_t length, std::int64_t last) {
  const std::int64_t given = call.has_input(index) ? read_scalar<std::int64_t>(call.input(index)) : last;
  if (given < -length || given > last) fail("a sequence of {} elements has no position {}", length, given);
  return given < 0 ? given + length : given;
}

Value sequence_construct(const Call& call) { return give_sequence(call, call.inputs()); }

Value sequence_length(const Call& call) {
  return filled(call.builder(), DataType::Int64, {}, static_cast<double>(call.sequence(0)->size()));
}

Value sequence_at(const Call& call) {
  const Sequence elements = call.sequence(0);
  return (*elements)[sequence_position(call, 1, std::ssize(*elements), std::ssize(*elements) - 1)];
}

Value sequence_insert(const Call& call) {
  std::vector<Value> elements = *call.sequence(0);
  const std::int64_t length = std::ssize(elements);
  elements.insert(elements.begin() + sequence_position(call, 2, length, length), call.input(1));
  return give_sequence(call, std::move(elements));
}

Value sequence_erase(const Call& call) {
  std::vector<Value> elements = *call.sequence(0);
  const std::int64_t length = std::ssize(elements);
  elements.erase(elements.begin() + sequence_position(call, 1, length, length - 1));
  return give_sequence(call, std::move(elements));
}

/// Returns the sizes of SplitToSequence's parts. The second input lists them, or is one size for all parts
/// but a smaller last one.
Shape part_sizes(const Call& call, std::int64_t extent) {
  Shape given = call.has_input(1) ? read_integers(call.input(1)) : Shape{1};
  if (call.has_input(1) && call.input(1).rank() == 1) return given;
  if (given[0] < 1) fail("its parts have the size {}", given[0]);
  if (extent == 0) return {};
  const std::int64_t size = std::min(given[0], extent);
  check_sequence_length(divide_up(extent, size));
  Shape sizes(extent / size, size);
  if (extent % size != 0) sizes.push_back(extent % size);
  return sizes;
}

Value split_to_sequence(const Call& call) {
  const Value& x = call.input(0);
  const int axis = call.axis(x.rank(), 0);
  const Shape sizes = part_sizes(call, x.shape[axis]);
  check_sequence_length(std::ssize(sizes));
  const bool keeps_axis = call.has_input(1) || call.flag("keepdims", true);
  std::vector<Value> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.shape[axis] - start) break;
    parts.push_back(keeps_axis ? slice(x, axis, start, size) : pick(x, axis, start));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.shape[axis])
    fail("the sizes of its parts do not add up to the extent {}", x.shape[axis]);
  return give_sequence(call, std::move(parts));
}

Value concat_from_sequence(const Call& call) {
  std::vector<Value> parts = *call.sequence(0);
  if (parts.empty()) fail("its sequence is empty");
  const bool stacks = call.flag("new_axis");
  const int rank = parts[0].rank();
  const int axis = call.axis(stacks ? rank + 1 : rank);
  for (Value& part : parts) {
    if (part.rank() != rank) fail("it cannot join tensors of {} and {} axes", rank, part.rank());
    if (stacks) part = insert_axis(part, axis);
  }
  return concat(std::move(parts), axis);
}

Object optional_content(const Call& call) { return call.has_input(0) ? call.object(0) : Object(); }

bool is_full(const Call& call) { return !std::holds_alternative<std::monostate>(optional_content(call)); }

Value wrap_in_optional(const Call& call) { return call.with_outputs({optional_content(call)}); }

Value optional_has_element(const Call& call) {
  return filled(call.builder(), DataType::Bool, {}, is_full(call) ? 1 : 0);
}

Value optional_get_element(const Call& call) {
  if (!is_full(call)) fail("its optional is empty");
  return call.with_outputs({call.object(0)});
}

constexpr auto kSequenceOperators = std::to_array<Operator>({
    {"ConcatFromSequence", 11, 1, "axis new_axis", concat_from_sequence},
    {"Optional", 15, 1, "type", wrap_in_optional},
    {"OptionalGetElement", 15, 1, "", optional_get_element},
    {"OptionalHasElement", 15, 1, "", optional_has_element},
    {"SequenceAt", 11, 2, "", sequence_at},
    {"SequenceConstruct", 11, Operator::kMany, "", sequence_construct},
    {"SequenceEmpty", 11, 0, "dtype=<type>", sequence_construct},
    {"SequenceErase", 11, 2, "", sequence_erase},
    {"SequenceInsert", 11, 3, "", sequence_insert},
    {"SequenceLength", 11, 1, "", sequence_length},
    {"SplitToSequence", 11, 2, "axis keepdims", split_to_sequence},
});

}  // namespace

Operators sequence_operators() { return kSequenceOperators; }

}  // namespace impasto::lowering
