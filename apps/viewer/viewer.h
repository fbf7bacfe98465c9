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
  /// Numbers for the model's other inputs and channels, by the option's name and the key.
  std::map<std::pair<std::string, std::string>, std::vector<double>> inputs;
  int plan_version = 0;  ///< A counter that is incremented by each change that needs a new plan.
};

/// How the viewer starts.
struct Setup {
  bool has_model = true;  ///< Without one, there is no before and after to compare.
  bool is_full_screen = false;
  bool has_stage = false;
  std::string osc_address;
  std::optional<std::uint16_t> osc_port;
  std::filesystem::path presets;
};

struct LiveScene {
  Scene base() const;

  std::variant<Dendrite, Crowd, Voxels, Points, Trails> scene;
  Size size;
};

/// The source of the frames. An empty path selects the sketch pad.
using Source = std::variant<std::filesystem::path, LiveScene>;

/// Runs the viewer until its window is closed. `logger` receives messages for the user.
void show(Settings settings, const Setup& setup, const Device& device, const Source& source,
          const std::function<void(std::string_view)>& logger);

}  // namespace impasto::viewer
