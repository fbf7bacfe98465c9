// The live viewer. Its three threads never wait for each other: a `PlaybackThread` reads frames, an
// `InferenceThread` runs the model on the latest frame, and the UI thread shows the latest result.
#pragma once

#include <functional>
#include <string_view>
#include <variant>

#include "impasto/options.h"
#include "impasto/scenes.h"

namespace impasto::viewer {

struct Style {
  std::string name;
  NamedTensors parameters;
};

/// Everything other than the input frame that determines a result.
struct Settings {
  std::string name;  ///< The model's file or bundled name.
  Model model;
  Options options;
  std::optional<double> budget;  ///< The length of a time slice, in milliseconds.
  bool in_between = false;
  std::vector<Style> styles;
  std::size_t style = 0;
  int plan_version = 0;  ///< A counter that is incremented by each change that needs a new plan.
};

struct LiveScene {
  Scene scene;
  Size size;
};

/// The source of the frames. An empty path selects the sketch pad.
using Source = std::variant<std::filesystem::path, LiveScene>;

/// Runs the viewer until its window is closed. `logger` receives messages for the user.
void show(Settings settings, const Device& device, const Source& source,
          const std::function<void(std::string_view)>& logger);

}  // namespace impasto::viewer
