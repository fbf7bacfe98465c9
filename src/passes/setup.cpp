#include "passes/setup.h"

namespace impasto {

std::vector<bool> fixed_storages(const Program& program) {
  std::vector<int> writers_left(program.storages.size());
  for (const Step& step : program.steps) {
    for (const View* view : outputs_of(step.primitive)) ++writers_left[view->storage];
  }
  for (const View& view : program.outputs) ++writers_left[view.storage];  // Each run delivers them.

  std::vector<bool> is_fixed;
  for (const Storage& storage : program.storages) is_fixed.push_back(storage.constant.has_value());
  for (const Step& step : program.steps) {
    // A blend changes weights between runs, and an overflow of fp16 is looked for only in a run.
    const std::vector<const View*> outputs = outputs_of(step.primitive);
    if (std::holds_alternative<Convolution>(step.primitive) || outputs.size() > 1 ||
        outputs[0]->type == DataType::Float16)
      continue;
    if (std::ranges::all_of(inputs_of(step.primitive),
                            [&](const View* view) { return is_fixed[view->storage]; }))
      is_fixed[outputs[0]->storage] = --writers_left[outputs[0]->storage] == 0;
  }
  return is_fixed;
}

std::size_t hoist_setup_steps(Program& program) {
  const std::vector<bool> is_fixed = fixed_storages(program);
  const auto is_setup = [&](const Step& step) { return is_fixed[outputs_of(step.primitive)[0]->storage]; };
  return std::ranges::stable_partition(program.steps, is_setup).begin() - program.steps.begin();
}

}  // namespace impasto
