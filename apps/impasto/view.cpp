// `impasto view`: hands its options to the viewer.
#include <algorithm>

#include "device.h"
#include "effects.h"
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
  if (command.effects.mix.size() > 1) throw Error("a --mix that moves is for run; here it has a slider");
  viewer::Recipe recipe{.name = engine.model,
                        .model = load_model(engine.model),
                        .frames = command.frames,
                        .effects = effect_options(command.effects),
                        .session = engine.session,
                        .budget = command.effects.budget,
                        .in_between = command.in_between};
  recipe.frames.extra_inputs = read_settings(command.settings, recipe.model.info());
  recipe.frames.channels = read_channels(command.channels);
  if (!command.lut.empty()) recipe.frames.lut = read_lut(command.lut);
  for (const std::string& style : command.effects.styles)
    recipe.styles.push_back({style, style_of(recipe.model, load_model(style))});
  const Device device = open_device(engine);
  viewer::Source source = command.source == "camera" ? default_camera().string() : command.source;
  if (command.scene.kind) {
    std::vector<std::string> remarks;
    source = viewer::LiveScene{make_scene(command.scene, Queue(device), remarks),
                               command.scene.size.value_or(Size{640, 360})};
    std::ranges::for_each(remarks, tell);
    recipe.effects.edges |= paints_from_edges(recipe.model);
  }
  viewer::show(std::move(recipe), device, source, tell);
#else
  throw Error("this build has no viewer; install GLFW and Dear ImGui, and build again");
#endif
}

}  // namespace impasto::cli
