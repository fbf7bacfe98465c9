// `impasto convert`: stores options in a model's metadata, so that later runs need none.
#include <fmt/format.h>

#include "impasto/error.h"
#include "models.h"
#include "protected_files.h"
#include "text.h"

namespace impasto::cli {

void execute(const ConvertCommand& command) {
  ProtectedFiles inputs;
  inputs.add_model(command.engine.model);
  inputs.add_sources(command.engine.options);
  inputs.check(command.output);
  if (lower_case(command.output.extension().string()) != ".onnx")
    throw Error(fmt::format("cannot write {}: the name must end in .onnx", command.output.string()));
  FrameOptions options = command.engine.options.frames;
  const EffectOptions& effects = command.engine.options.effects;
  options.edges = {effects.settings.edge_threshold, effects.settings.edge_intensity, effects.seen_size};
  save_model(command.engine.model, command.output, options);
  log_message(fmt::format("wrote {}", command.output.string()));
}

}  // namespace impasto::cli
