#include "runtime/argument.h"

#include "base/fail.h"
#include "runtime/internals.h"

namespace impasto {

Argument argument_of(const AnyTensor& tensor) {
  return std::visit([](const auto& each) { return Argument(each); }, tensor);
}

Arguments arguments_of(std::span<const AnyTensor> tensors) {
  Arguments arguments;
  for (const AnyTensor& tensor : tensors) arguments.push_back(argument_of(tensor));
  return arguments;
}

Argument snapshot(const AnyTensor& tensor) {
  const auto* on_host = std::get_if<Tensor>(&tensor);
  return on_host != nullptr ? on_host->converted(on_host->type()) : argument_of(tensor);
}

std::optional<PitchedMemory> dense_rows_of(const Argument& argument) {
  if (const auto* tensor = std::get_if<Tensor>(&argument)) return dense_rows(*tensor);
  if (const auto* tensor = std::get_if<DeviceTensor>(&argument))
    return dense_rows(Internals::state(*tensor).location());
  const auto& surface = std::get<Surface>(argument);
  if (!surface.rows.has_addresses() || surface.rows.pitch > surface.row_bytes()) return std::nullopt;
  return PitchedMemory{surface.rows.memory, surface.rows.handle};
}

Arguments as_surfaces(Arguments arguments) {
  for (Argument& argument : arguments) {
    if (!std::holds_alternative<Surface>(argument))
      argument = Surface{type_of(argument), {1, element_count(shape_of(argument))}, *dense_rows_of(argument)};
  }
  return arguments;
}

void check_outputs(const std::vector<TensorInfo>& expected, std::span<const Argument> outputs) {
  if (outputs.size() != expected.size())
    fail("the model has {} outputs, not {}", expected.size(), outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (type_of(outputs[i]) == expected[i].type && shape_of(outputs[i]) == expected[i].shape) continue;
    fail("the output {} is {} {}, not {} {}",
         expected[i].name.empty() ? std::to_string(i) : fmt::format("'{}'", expected[i].name),
         name_of(expected[i].type), to_string(expected[i].shape), name_of(type_of(outputs[i])),
         to_string(shape_of(outputs[i])));
  }
}

}  // namespace impasto
