#include "train/gradients/gradients.h"

#include "base/fail.h"
#include "graph/operations/constants.h"
#include "train/gradients/rules.h"

namespace impasto::train {

std::vector<Value> gradients_of(const Value& loss, const Value& seed, std::span<const Value> parameters) {
  ProgramBuilder& builder = *loss.builder;
  Tape tape(builder, parameters);
  // The steps are copied because the rules append to the program.
  const std::vector<Step> steps = builder.program().steps;
  tape.add(loss, seed);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (std::ranges::none_of(outputs_of(step->primitive),
                             [&](const View* output) { return tape.has_gradient(*output); }))
      continue;
    builder.name_steps("gradient of " + step->name);
    try {
      std::visit([&](const auto& primitive) { differentiate(primitive, tape); }, step->primitive);
    } catch (const Error& error) {
      fail("cannot train through {:?}: {}", step->name, error.what());
    }
  }
  std::vector<Value> gradients;
  gradients.reserve(parameters.size());
  for (const Value& parameter : parameters) gradients.push_back(tape.gradient(parameter));
  return gradients;
}

}  // namespace impasto::train
