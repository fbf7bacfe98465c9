#include "passes/concats.h"

#include <utility>

namespace impasto {
namespace {

/// Where part `index` lies in the output.
View place_of(const Concat& concat, std::size_t index) {
  std::int64_t start = 0;
  for (std::size_t earlier = 0; earlier < index; ++earlier)
    start += concat.inputs[earlier].shape[concat.axis];
  return sliced(concat.output, concat.axis, start, concat.inputs[index].shape[concat.axis]);
}

/// Whether the runs of neighbouring elements in `part` are neighbours in `place` too, so vectors still serve.
bool keeps_vectors(const View& part, const View& place) {
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.shape[axis] > 1 && part.strides[axis] == 1) return place.strides[axis] == 1;
  }
  return true;
}

/// The step with each of its views of `part`'s storage turned to `place`.
std::optional<Primitive> redirected(const Editor& editor, StepId step, const View& part, const View& place) {
  Primitive primitive = editor.primitive(step);
  if (std::holds_alternative<Gather>(primitive) || std::holds_alternative<Normalize>(primitive) ||
      std::holds_alternative<RowNorm>(primitive) || std::holds_alternative<Random>(primitive) ||
      std::holds_alternative<Correlation>(primitive)) {
    return std::nullopt;  // They depend on more than their views' strides.
  }
  const auto* conv = std::get_if<Convolution>(&primitive);
  if (conv != nullptr && conv->computed && conv->computed->view.storage == part.storage) return std::nullopt;
  for (const std::vector<View*>& views : {inputs_of(primitive), outputs_of(primitive)}) {
    for (View* view : views) {
      if (view->storage != part.storage) continue;
      const std::optional<View> moved =
          editor.program().is_whole(*view) ? reindexed(place, part, *view) : std::nullopt;
      if (!moved) return std::nullopt;
      *view = *moved;
    }
  }
  if (conv != nullptr && !editor.accepts(primitive)) return std::nullopt;
  return primitive;
}

void move_part(Editor& editor, const View& part, const View& place) {
  if (!editor.is_intermediate(part.storage) || !editor.program().is_whole(part)) return;
  if (part.type != place.type || !keeps_vectors(part, place)) return;
  const StepId writer = *editor.writer(part.storage);
  if (outputs_of(editor.primitive(writer))[0]->storage != part.storage) return;

  std::vector<StepId> users = editor.readers(part.storage);
  users.push_back(writer);
  std::vector<Primitive> rewritten;
  for (const StepId user : users) {
    std::optional<Primitive> primitive = redirected(editor, user, part, place);
    if (!primitive) return;
    rewritten.push_back(std::move(*primitive));
  }
  for (std::size_t i = 0; i < users.size(); ++i) editor.replace(users[i], std::move(rewritten[i]));
}

}  // namespace

void write_concats_in_place(Editor& editor) {
  // Backwards, so that a concatenation inside another has its final place before its own parts move.
  for (StepId step = editor.step_count() - 1; step >= 0; --step) {
    if (editor.get<Concat>(step) == nullptr) continue;
    for (std::size_t index = 0; index < editor.get<Concat>(step)->inputs.size(); ++index) {
      const Concat& concat = *editor.get<Concat>(step);
      const View part = concat.inputs[index];  // A copy, since moving it rewrites the concatenation.
      move_part(editor, part, place_of(concat, index));
    }
  }
}

void expand_concats(Program& program) {
  std::vector<Step> steps;
  for (Step& step : program.steps) {
    const auto* concat = std::get_if<Concat>(&step.primitive);
    if (concat == nullptr) {
      steps.push_back(std::move(step));
      continue;
    }
    for (std::size_t index = 0; index < concat->inputs.size(); ++index) {
      const View& part = concat->inputs[index];
      const View place = place_of(*concat, index);
      if (part.count() == 0 || same_elements(part, place)) continue;
      steps.push_back({Elementwise{.inputs = {part}, .output = place}, step.name});
    }
  }
  program.steps = std::move(steps);
}

}  // namespace impasto
