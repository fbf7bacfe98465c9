#pragma once

#include "impasto/scenes.h"
#include "scenes/geometry.h"
#include "scenes/vectors.h"

namespace impasto::scenes {

static_assert(kTick == 1.0F / Scene::kStepsPerSecond);

/// How a scene is best seen.
struct Setting {
  Box bounds;              ///< The floor lies under them.
  float elevation = 0.3F;  ///< Of the orbit, in radians.
  /// What a picture must hold is a barrel of the bounds' height. These are its diameters, in shares of the
  /// bounds' diagonal along the floor.
  float ends = 1;
  float waist = ends;
  Vec3 backdrop{0.55F, 0.55F, 0.58F};
};

/// One kind of scene.
class World {
 public:
  explicit World(const Queue& queue) : worker(queue) {}
  virtual ~World() = default;

  virtual void reset() = 0;
  virtual void step() = 0;
  /// Of the present step. The first call takes its memory, so a scene that is not shown needs none.
  virtual const Geometry& geometry() = 0;

  float seconds() const { return real(steps) * kTick; }

  Worker worker;
  Setting setting;
  Index steps = 0;
};

/// More would not fit 32-bit indices, or any device.
constexpr double kMaxElements = 1 << 26;

}  // namespace impasto::scenes
