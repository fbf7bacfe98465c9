// The controls and the figures beside the pictures.
#pragma once

#include <vector>

#include "viewer.h"

namespace impasto::viewer {

/// Says whether the user has changed the recipe.
bool show_controls(Settings& settings);

/// The latest times of something that repeats.
class Timeline {
 public:
  void add(double milliseconds);
  /// 0 if there are none.
  float median() const;
  void show(const char* what) const;

 private:
  std::vector<float> milliseconds_;
};

}  // namespace impasto::viewer
