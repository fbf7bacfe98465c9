// The side panel's controls and timing plots.
#pragma once

#include <vector>

#include "scene_player.h"

namespace impasto::viewer {

/// Draws the controls, and returns whether the user changed `settings`.
bool show_controls(Settings& settings);
bool show_controls(SceneControls& controls);

/// The most recent durations of a repeating event, which `show` plots.
class TimingHistory {
 public:
  void add(double milliseconds);
  /// Returns the median in milliseconds, or 0 if there are no samples.
  float median() const;
  void show(const char* what) const;

 private:
  std::vector<float> milliseconds_;
};

}  // namespace impasto::viewer
