#include "passes/scheduling.h"

#include <algorithm>
#include <numeric>

namespace impasto {

void hoist_reductions(Program& program) {
  // Steps are sorted by their place, and a reduction shares that of its input's writer.
  std::vector<std::size_t> places(program.steps.size());
  std::vector<std::optional<std::size_t>> written_at(program.storages.size());
  for (std::size_t step = 0; step < places.size(); ++step) {
    const Primitive& primitive = program.steps[step].primitive;
    const auto* reduce = std::get_if<Reduce>(&primitive);
    places[step] = reduce != nullptr ? written_at[reduce->input.storage].value_or(step) : step;
    for (const View* output : outputs_of(primitive))
      written_at[output->storage] = std::max(written_at[output->storage].value_or(0), places[step]);
  }
  std::vector<std::size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t step) { return places[step]; });
  std::vector<Step> steps;
  for (const std::size_t step : order) steps.push_back(std::move(program.steps[step]));
  program.steps = std::move(steps);
}

}  // namespace impasto
