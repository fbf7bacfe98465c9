#include "passes/concats.h"

#include <unordered_map>
#include <utility>

#include "passes/relocation.h"

namespace impasto {
namespace {

/// Returns the slice of the output that each part occupies.
std::vector<View> places_of(const Concat& concat) {
  std::vector<View> places;
  std::int64_t start = 0;
  for (const View& part : concat.inputs) {
    places.push_back(sliced(concat.output, concat.axis, start, part.shape[concat.axis]));
    start += part.shape[concat.axis];
  }
  return places;
}

/// Whether the unit-stride axis of `part` has unit stride in `place` too, so that vector access still works.
bool keeps_vectors(const View& part, const View& place) {
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.shape[axis] > 1 && part.strides[axis] == 1) return place.strides[axis] == 1;
  }
  return true;
}

void move_parts(Rewriter& rewriter, StepId step) {
  Concat concat = *rewriter.get<Concat>(step);
  const std::vector<View> places = places_of(concat);
  std::unordered_map<StorageId, std::vector<View*>> parts_in;
  for (View& part : concat.inputs) parts_in[part.storage].push_back(&part);

  // The step reads nothing while its parts move, or each relocation would copy its whole list of inputs.
  rewriter.replace(step, Concat{.axis = concat.axis, .output = concat.output});
  for (std::size_t index = 0; index < places.size(); ++index) {
    const View part = concat.inputs[index];
    const std::vector<View*> siblings = std::exchange(parts_in[part.storage], {});
    if (siblings.empty()) continue;  // An earlier part has handled this storage.
    std::vector<View> moved;
    for (const View* sibling : siblings) {
      std::optional<View> view = relocated(*sibling, part, places[index], rewriter.program());
      if (!view) break;
      moved.push_back(std::move(*view));
    }
    const bool has_moved = moved.size() == siblings.size() && keeps_vectors(part, places[index]) &&
                           relocate(rewriter, part, places[index]);
    for (std::size_t i = 0; has_moved && i < moved.size(); ++i) *siblings[i] = moved[i];
  }
  rewriter.replace(step, std::move(concat));
}

}  // namespace

void write_concats_in_place(Rewriter& rewriter) {
  // The walk is backwards, so that a nested concatenation has its final place before its own parts move.
  for (StepId step = rewriter.step_count() - 1; step >= 0; --step) {
    if (rewriter.get<Concat>(step) != nullptr) move_parts(rewriter, step);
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
    const std::vector<View> places = places_of(*concat);
    for (std::size_t index = 0; index < places.size(); ++index) {
      const View& part = concat->inputs[index];
      const View& place = places[index];
      if (part.count() == 0 || same_elements(part, place)) continue;
      steps.push_back({Elementwise{.inputs = {part}, .output = place}, step.name});
    }
  }
  program.steps = std::move(steps);
}

}  // namespace impasto
