// `impasto view`: opens the live viewer.
#include <algorithm>

#include "device.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "scenes.h"
#include "text.h"

#ifdef IMPASTO_HAS_VIEWER
#include "platform/hardware.h"
#include "viewer.h"
#endif

namespace impasto::cli {

void execute([[maybe_unused]] const ViewCommand& command) {
#ifdef IMPASTO_HAS_VIEWER
  const EngineOptions& engine = command.engine;
  if (engine.final_mix) throw Error("a --mix that moves is for run; here it has a slider");
  const Model model = load_model(engine.model);
  viewer::Settings settings{engine.model, model, options_for(engine, model.info()), engine.budget,
                            command.in_between};
  const Device device = open_device(engine, command.scene.kind ? Work::TrainingOrScenes : Work::Networks);
  viewer::Source source = command.source == "camera" ? default_camera().string() : command.source;
  if (command.scene.kind) {
    std::vector<std::string> notes;
    source = viewer::LiveScene{make_scene(command.scene, Queue(device), notes),
                               command.scene.size.value_or(Size{640, 360})};
    std::ranges::for_each(notes, log_message);
    settings.options.effects.edges |= is_trained_on_edges(model);
  }
  viewer::show(std::move(settings), device, source, log_message);
#else
  throw Error("this build has no viewer; install GLFW and Dear ImGui, and build again");
#endif
}

}  // namespace impasto::cli
