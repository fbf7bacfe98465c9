#include "passes/fusion/elementwise.h"

#include <algorithm>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// A longer expression saves next to nothing, and merging a long chain of steps would take quadratic time.
constexpr std::size_t kMaxInstructions = 48;

/// Returns the argument that refers to `view`, which is appended to `inputs` if it is new.
ExprArg input_arg(std::vector<View>& inputs, const View& view) {
  const auto found =
      std::ranges::find_if(inputs, [&](const View& known) { return same_elements(known, view); });
  const auto index = static_cast<int>(found - inputs.begin());
  if (found == inputs.end()) inputs.push_back(view);
  return ExprArg::input(index);
}

/// Whether a step only copies elements, whatever its compute type.
bool is_plain_copy(const Elementwise& map) {
  return map.expr.is_identity() && map.inputs[0].type == map.output.type;
}

/// Returns a compute type that suits both steps. Integer results wrap when they are stored, so such steps are
/// not merged.
std::optional<DataType> common_arithmetic(const Elementwise& producer, const Elementwise& reader) {
  if (is_plain_copy(producer)) return reader.arithmetic;
  if (is_plain_copy(reader)) return producer.arithmetic;
  if (producer.arithmetic == DataType::Float32 && reader.arithmetic == DataType::Float32)
    return DataType::Float32;
  return std::nullopt;
}

/// Composes two steps of one shape.
Elementwise composed(const Elementwise& first, const Elementwise& second, DataType arithmetic) {
  Elementwise merged{.arithmetic = arithmetic, .output = second.output};
  std::vector<ExprArg> args;
  for (const View& input : first.inputs) args.push_back(input_arg(merged.inputs, input));
  const ExprArg produced = merged.expr.add(first.expr, args);

  args.clear();
  for (const View& input : second.inputs)
    args.push_back(input.storage == first.output.storage ? produced : input_arg(merged.inputs, input));
  merged.expr.add(second.expr, args);
  return merged;
}

}  // namespace

bool has_long_runs(const Elementwise& map) {
  constexpr std::int64_t kMinRunLength = 8;
  std::vector<View> views{map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  merge_axes(views);
  return views[0].shape.back() >= kMinRunLength;
}

std::optional<Elementwise> reindexed_as_output(const Elementwise& map, const View& view) {
  Elementwise result{map.expr, map.arithmetic, {}, view};
  for (const View& input : map.inputs) {
    const std::optional<View> moved = reindexed(input, map.output, view);
    if (!moved) return std::nullopt;
    result.inputs.push_back(*moved);
  }
  return result;
}

std::optional<Consumer> as_consumer(const View& written, const Elementwise& map, const Program& program) {
  const auto is_written = [&](const View& view) { return view.storage == written.storage; };
  const auto seen = std::ranges::find_if(map.inputs, is_written);
  if (!program.is_whole(*seen)) return std::nullopt;

  Consumer consumer{map, static_cast<int>(seen - map.inputs.begin())};
  const auto reindex = [&](View& view) {
    if (is_written(view) && !same_elements(view, *seen)) return false;
    const std::optional<View> moved = reindexed(view, *seen, written);
    if (moved) view = *moved;
    return moved.has_value();
  };
  if (!std::ranges::all_of(consumer.map.inputs, reindex) || !reindex(consumer.map.output))
    return std::nullopt;
  return consumer;
}

int main_input(const Elementwise& map) {
  return static_cast<int>(std::ranges::max_element(map.inputs, {}, distinct_count) - map.inputs.begin());
}

std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program) {
  const std::optional<DataType> arithmetic = common_arithmetic(producer, reader);
  const std::size_t length = producer.expr.instructions.size() + reader.expr.instructions.size();
  if (!arithmetic || length > kMaxInstructions) return std::nullopt;

  // Either step may split axes that the other has merged, and only the finer indexing suits both.
  const auto is_produced = [&](const View& view) { return view.storage == producer.output.storage; };
  const View& seen = *std::ranges::find_if(reader.inputs, is_produced);
  const auto is_seen_otherwise = [&](const View& view) {
    return is_produced(view) && !same_elements(view, seen);
  };
  if (!program.is_whole(seen) || std::ranges::any_of(reader.inputs, is_seen_otherwise)) return std::nullopt;
  if (const std::optional<Elementwise> first = reindexed_as_output(producer, seen))
    return composed(*first, reader, *arithmetic);
  const std::optional<Consumer> second = as_consumer(producer.output, reader, program);
  if (!second) return std::nullopt;
  Elementwise merged = composed(producer, second->map, *arithmetic);
  if (!has_long_runs(merged)) return std::nullopt;
  return merged;
}

void merge_elementwise(Rewriter& rewriter) {
  // The walk is backwards, so that both arms of a diamond have been merged into their join when its root is
  // reached.
  for (StepId step = rewriter.step_count() - 1; step >= 0; --step) {
    const auto* producer = rewriter.get<Elementwise>(step);
    const std::optional<StepId> next =
        producer ? rewriter.only_reader(producer->output.storage) : std::nullopt;
    const auto* reader = next ? rewriter.get<Elementwise>(*next) : nullptr;
    if (reader == nullptr) continue;
    std::optional<Elementwise> merged = inlined(*producer, *reader, rewriter.program());
    if (!merged || !rewriter.accepts(*merged)) continue;
    rewriter.remove(step);
    rewriter.replace(*next, std::move(*merged));
  }
}

}  // namespace impasto
