#include "passes/fusion/elementwise.h"

#include <algorithm>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// Past this a longer formula saves next to nothing, and merging a long run would take quadratic time.
constexpr std::size_t kMaxInstructions = 48;

/// The term for `view` among `inputs`, to which it is added if it is new.
ExprArg input_term(std::vector<View>& inputs, const View& view) {
  const auto found =
      std::ranges::find_if(inputs, [&](const View& known) { return same_elements(known, view); });
  const auto index = static_cast<int>(found - inputs.begin());
  if (found == inputs.end()) inputs.push_back(view);
  return ExprArg::input(index);
}

/// Whether a step does nothing but move elements, whatever its arithmetic.
bool is_plain_copy(const Elementwise& map) {
  return map.expr.is_identity() && map.inputs[0].type == map.output.type;
}

/// The arithmetic that serves both steps. Integer results wrap when they are stored, so they stay stored.
std::optional<DataType> common_arithmetic(const Elementwise& producer, const Elementwise& reader) {
  if (is_plain_copy(producer)) return reader.arithmetic;
  if (is_plain_copy(reader)) return producer.arithmetic;
  if (producer.arithmetic == DataType::Float32 && reader.arithmetic == DataType::Float32)
    return DataType::Float32;
  return std::nullopt;
}

/// Both steps have one shape.
Elementwise composed(const Elementwise& first, const Elementwise& second, DataType arithmetic) {
  Elementwise merged{.arithmetic = arithmetic, .output = second.output};
  std::vector<ExprArg> terms;
  for (const View& input : first.inputs) terms.push_back(input_term(merged.inputs, input));
  const ExprArg produced = merged.expr.add(first.expr, terms);

  terms.clear();
  for (const View& input : second.inputs)
    terms.push_back(input.storage == first.output.storage ? produced : input_term(merged.inputs, input));
  merged.expr.add(second.expr, terms);
  return merged;
}

}  // namespace

bool has_long_runs(const Elementwise& map) {
  constexpr std::int64_t kShortestRun = 8;
  std::vector<View> views{map.output};
  views.insert(views.end(), map.inputs.begin(), map.inputs.end());
  merge_axes(views);
  return views[0].shape.back() >= kShortestRun;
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

std::optional<Follower> as_follower(const View& written, const Elementwise& map, const Program& program) {
  const auto is_written = [&](const View& view) { return view.storage == written.storage; };
  const auto seen = std::ranges::find_if(map.inputs, is_written);
  if (!program.is_whole(*seen)) return std::nullopt;

  Follower follower{map, static_cast<int>(seen - map.inputs.begin())};
  const auto reindex = [&](View& view) {
    if (is_written(view) && !same_elements(view, *seen)) return false;
    const std::optional<View> moved = reindexed(view, *seen, written);
    if (moved) view = *moved;
    return moved.has_value();
  };
  if (!std::ranges::all_of(follower.map.inputs, reindex) || !reindex(follower.map.output))
    return std::nullopt;
  return follower;
}

int main_input(const Elementwise& map) {
  return static_cast<int>(std::ranges::max_element(map.inputs, {}, distinct_count) - map.inputs.begin());
}

std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program) {
  const std::optional<DataType> arithmetic = common_arithmetic(producer, reader);
  const std::size_t length = producer.expr.instructions.size() + reader.expr.instructions.size();
  if (!arithmetic || length > kMaxInstructions) return std::nullopt;

  // Either step may split axes that the other has merged, and only the finer indexing serves both.
  const auto is_produced = [&](const View& view) { return view.storage == producer.output.storage; };
  const View& seen = *std::ranges::find_if(reader.inputs, is_produced);
  const auto is_seen_otherwise = [&](const View& view) {
    return is_produced(view) && !same_elements(view, seen);
  };
  if (!program.is_whole(seen) || std::ranges::any_of(reader.inputs, is_seen_otherwise)) return std::nullopt;
  if (const std::optional<Elementwise> first = reindexed_as_output(producer, seen))
    return composed(*first, reader, *arithmetic);
  const std::optional<Follower> second = as_follower(producer.output, reader, program);
  if (!second) return std::nullopt;
  Elementwise merged = composed(producer, second->map, *arithmetic);
  if (!has_long_runs(merged)) return std::nullopt;
  return merged;
}

void merge_elementwise(Rewriter& rewriter) {
  // Backwards, so that both arms of a branch have been merged into their join when its root is reached.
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
