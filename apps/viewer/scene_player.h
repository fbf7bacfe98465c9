// A scene with a camera, and the settings of both that may change while it plays.
#pragma once

#include "viewer.h"

namespace impasto::viewer {

struct SceneControl {
  std::string name;
  double low = 0;
  double high = 1;
  std::vector<double> numbers;
  std::vector<std::string> choices;  ///< The names of the numbers from 0 on, if they have names.
};
using SceneControls = std::vector<SceneControl>;

/// Returns the controls that suit a scene, with their present numbers.
SceneControls controls_of(const LiveScene& live);
/// Moves the camera: around the scene in turns, up in radians, and nearer by a factor.
void move_camera(SceneControls& controls, double turns, double radians, double zoom);

class ScenePlayer {
 public:
  explicit ScenePlayer(LiveScene live);

  void set(SceneControls controls);
  void restart() { scene_.reset(); }
  void step(int steps);
  Tensor render();

 private:
  LiveScene live_;
  Scene scene_;
  SceneControls controls_;
  double turns_ = 0;  ///< How far the camera has orbited by itself.
};

}  // namespace impasto::viewer
