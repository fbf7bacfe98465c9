// The live window. Three threads never wait for each other: a feed reads frames, a painter runs the model on
// the latest one, and the window shows the latest result.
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

/// All that decides a result, beside the frame.
struct Settings {
  std::string name;  ///< The model's.
  Model model;
  Options options;
  std::optional<double> budget;  ///< Milliseconds in a slice.
  bool in_between = false;
  std::vector<Style> styles;
  std::size_t style = 0;
  int plan = 0;  ///< Counts the changes that need a new plan.
};

struct LiveScene {
  Scene scene;
  Size size;
};

/// An empty path is the sketch pad.
using Source = std::variant<std::filesystem::path, LiveScene>;

/// Returns when the window is closed. `tell` takes lines for the user.
void show(Settings settings, const Device& device, const Source& source,
          const std::function<void(std::string_view)>& tell);

}  // namespace impasto::viewer
