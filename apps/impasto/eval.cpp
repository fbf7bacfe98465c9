// `impasto eval`: runs a model on .npy tensors, with no preprocessing or postprocessing.
#include <fmt/format.h>

#include <random>

#include "commands.h"
#include "device.h"
#include "impasto/error.h"
#include "impasto/npy.h"
#include "inputs.h"
#include "models.h"
#include "protected_files.h"
#include "text.h"

namespace impasto::cli {
namespace {

namespace fs = std::filesystem;

NamedTensors read_inputs(const EvalCommand& command, const ModelInfo& model) {
  NamedTensors inputs;
  for (const std::string& argument : command.inputs) {
    const auto [name, file] = parse_assignment(argument, model);
    if (!inputs.emplace(name, read_npy(file)).second)
      throw Error(fmt::format("input '{}' is given twice", name));
  }
  return inputs;
}

fs::path output_file(const fs::path& folder, std::size_t index) {
  return folder / fmt::format("{}.npy", index);
}

void check_no_input_overwritten(const EvalCommand& command, const ModelInfo& model) {
  ProtectedFiles inputs;
  inputs.add_model(command.engine.model);
  for (const std::string& argument : command.inputs) inputs.add(parse_assignment(argument, model).value);
  for (std::size_t i = 0; i < model.outputs.size(); ++i) inputs.check(output_file(command.folder, i));
}

/// Writes all outputs to temporary files before renaming them, so that a failure leaves no mix of old and new
/// results.
void write_outputs(const std::vector<Tensor>& outputs, const fs::path& folder) {
  const unsigned nonce = std::random_device()();
  const auto temporary = [&](std::size_t index) {
    return folder / fmt::format(".impasto-{:08x}-{}", nonce, index);
  };
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot create the folder '{}': {}", folder.string(), error.message()));
  try {
    for (std::size_t i = 0; i < outputs.size(); ++i) write_npy(temporary(i), outputs[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i) fs::rename(temporary(i), output_file(folder, i));
  } catch (...) {
    for (std::size_t i = 0; i < outputs.size(); ++i) fs::remove(temporary(i), error);
    throw;
  }
}

}  // namespace

void execute(const EvalCommand& command) {
  const EngineOptions& engine = command.engine;
  const Model model = load_model(engine.model).with_outputs(command.layers);
  const NamedTensors inputs = read_inputs(command, model.info());
  check_no_input_overwritten(command, model.info());
  Session session(model, open_device(engine), engine.options.session);
  write_outputs(session.run(inputs), command.folder);
  for (const std::string& note : session.prepare(inputs).notes) log_message(note);
}

}  // namespace impasto::cli
