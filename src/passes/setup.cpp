#include "passes/setup.h"

namespace impasto {

std::vector<bool> invariant_storages(const Program& program) {
  std::vector<int> writers_left(program.storages.size());
  for (const Step& step : program.steps) {
    for (const View* view : outputs_of(step.primitive)) ++writers_left[view->storage];
  }
  for (const View& view : program.outputs) ++writers_left[view.storage];  // Every run must write the outputs.

  std::vector<bool> is_invariant;
  for (const Storage& storage : program.storages) is_invariant.push_back(storage.constant.has_value());
  for (const Step& step : program.steps) {
    // Weight interpolation changes weights between runs, and fp16 overflow is detected only during a run.
    const std::vector<const View*> outputs = outputs_of(step.primitive);
    if (std::holds_alternative<Convolution>(step.primitive) || outputs.size() > 1 ||
        outputs[0]->type == DataType::Float16)
      continue;
    if (std::ranges::all_of(inputs_of(step.primitive),
                            [&](const View* view) { return is_invariant[view->storage]; }))
      is_invariant[outputs[0]->storage] = --writers_left[outputs[0]->storage] == 0;
  }
  return is_invariant;
}

std::size_t hoist_setup_steps(Program& program) {
  const std::vector<bool> is_invariant = invariant_storages(program);
  const auto is_setup = [&](const Step& step) {
    return is_invariant[outputs_of(step.primitive)[0]->storage];
  };
  return std::ranges::stable_partition(program.steps, is_setup).begin() - program.steps.begin();
}

}  // namespace impasto
