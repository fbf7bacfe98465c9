// `impasto view`: hands its options to the viewer.
#include "effects.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "text.h"

#ifdef IMPASTO_HAS_VIEWER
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
                        .effects = effect_options(command.effects, engine.model),
                        .session = engine.session,
                        .budget = command.effects.budget,
                        .in_between = command.in_between};
  recipe.frames.extra_inputs = read_settings(command.settings, recipe.model.info());
  if (!command.lut.empty()) recipe.frames.lut = read_lut(command.lut);
  for (const std::string& style : command.effects.styles)
    recipe.styles.push_back({style, style_of(recipe.model, load_model(style))});
  viewer::show(std::move(recipe), Device(engine.device, engine.threads),
               command.source == "camera" ? "/dev/video0" : command.source, tell);
#else
  throw Error("this build has no viewer; install GLFW and Dear ImGui, and build again");
#endif
}

}  // namespace impasto::cli
