#include "passes/fusion/elementwise.h"

#include <algorithm>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// Past this a longer formula saves next to nothing, and merging a long run would take quadratic time.
constexpr std::size_t kMaxInstructions = 48;

/// The term for `view` among `inputs`, to which it is added if it is new.
Term input_term(std::vector<View>& inputs, const View& view) {
  const auto found =
      std::ranges::find_if(inputs, [&](const View& known) { return same_elements(known, view); });
  const auto index = static_cast<int>(found - inputs.begin());
  if (found == inputs.end()) inputs.push_back(view);
  return Term::input(index);
}

/// Whether a step does nothing but move elements, whatever its arithmetic.
bool is_plain_copy(const Elementwise& map) {
  return map.formula.is_identity() && map.inputs[0].type == map.output.type;
}

/// The arithmetic that serves both steps. Integer results wrap when they are stored, so they stay stored.
std::optional<DataType> common_arithmetic(const Elementwise& producer, const Elementwise& reader) {
  if (is_plain_copy(producer)) return reader.arithmetic;
  if (is_plain_copy(reader)) return producer.arithmetic;
  if (producer.arithmetic == DataType::Float32 && reader.arithmetic == DataType::Float32)
    return DataType::Float32;
  return std::nullopt;
}

}  // namespace

std::optional<Elementwise> reindexed_as_output(const Elementwise& map, const View& view) {
  Elementwise result{map.formula, map.arithmetic, {}, view};
  for (const View& input : map.inputs) {
    const std::optional<View> moved = reindexed(input, map.output, view);
    if (!moved) return std::nullopt;
    result.inputs.push_back(*moved);
  }
  return result;
}

std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program) {
  const std::optional<DataType> arithmetic = common_arithmetic(producer, reader);
  const std::size_t length = producer.formula.instructions.size() + reader.formula.instructions.size();
  if (!arithmetic || length > kMaxInstructions) return std::nullopt;

  const auto is_produced = [&](const View& view) { return view.storage == producer.output.storage; };
  const View& seen = *std::ranges::find_if(reader.inputs, is_produced);
  const std::optional<Elementwise> first =
      program.is_whole(seen) ? reindexed_as_output(producer, seen) : std::nullopt;
  if (!first) return std::nullopt;

  Elementwise merged{.arithmetic = *arithmetic, .output = reader.output};
  std::vector<Term> terms;
  for (const View& input : first->inputs) terms.push_back(input_term(merged.inputs, input));
  const Term produced = merged.formula.add(first->formula, terms);

  terms.clear();
  for (const View& input : reader.inputs) {
    if (is_produced(input) && !same_elements(input, seen)) return std::nullopt;
    terms.push_back(is_produced(input) ? produced : input_term(merged.inputs, input));
  }
  merged.formula.add(reader.formula, terms);
  return merged;
}

void merge_elementwise(Editor& editor) {
  // Backwards, so that both arms of a branch have been merged into their join when its root is reached.
  for (StepId step = editor.step_count() - 1; step >= 0; --step) {
    const auto* producer = editor.get<Elementwise>(step);
    const std::optional<StepId> next = producer ? editor.only_reader(producer->output.storage) : std::nullopt;
    const auto* reader = next ? editor.get<Elementwise>(*next) : nullptr;
    if (reader == nullptr) continue;
    std::optional<Elementwise> merged = inlined(*producer, *reader, editor.program());
    if (!merged || !editor.accepts(*merged)) continue;
    editor.remove(step);
    editor.replace(*next, std::move(*merged));
  }
}

}  // namespace impasto
