// `impasto view`: opens the live viewer.
#include <algorithm>

#include "device.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "scenes.h"
#include "text.h"

#ifdef IMPASTO_HAS_VIEWER
#include "impasto/operators.h"
#include "platform/hardware.h"
#include "viewer.h"
#endif

namespace impasto::cli {

#ifdef IMPASTO_HAS_VIEWER
namespace {

Model identity_model() {
  constexpr std::int64_t kAny = TensorInfo::kAnySize;
  ModelBuilder builder;
  builder.output("y", builder.add("Identity", {builder.input("x", DataType::Float32, {1, 3, kAny, kAny})}));
  return builder.build();
}

}  // namespace
#endif

void execute([[maybe_unused]] const ViewCommand& command) {
#ifdef IMPASTO_HAS_VIEWER
  const EngineOptions& engine = command.engine;
  if (engine.final_mix) throw Error("a --mix that moves is for run; here it has a slider");
  const bool has_model = !engine.model.empty() || !command.scene.kind;
  const Model model = has_model ? load_model(engine.model) : identity_model();
  viewer::Settings settings{has_model ? engine.model : command.source, model,
                            options_for(engine, model.info()), engine.budget, command.in_between};
  const Device device = open_device(engine, command.scene.kind ? Work::TrainingOrScenes : Work::Networks);
  viewer::Source source = command.source == "camera" ? default_camera().string() : command.source;
  if (command.scene.kind) {
    std::vector<std::string> notes;
    source = viewer::LiveScene{make_scene(command.scene, Queue(device), notes),
                               command.scene.size.value_or(Size{640, 360})};
    std::ranges::for_each(notes, log_message);
    settings.options.effects.edges |= is_trained_on_edges(model);
  }
  const viewer::Setup setup{has_model,           command.is_full_screen, command.has_stage,
                            command.osc_address, command.osc_port,       command.presets};
  viewer::show(std::move(settings), setup, device, source, log_message);
#else
  throw Error("this build has no viewer; install GLFW and Dear ImGui, and build again");
#endif
}

}  // namespace impasto::cli
