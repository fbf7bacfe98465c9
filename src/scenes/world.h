#pragma once

#include "impasto/scenes.h"
#include "scenes/geometry.h"
#include "scenes/loops/gradient_map.h"
#include "scenes/vectors.h"

namespace impasto::scenes {

static_assert(kTimeStep == 1.0F / Scene::kStepsPerSecond);

/// The framing and the backdrop with which a scene is rendered.
struct ViewSettings {
  Box bounds;              ///< The scene's bounding box, which stands on the floor.
  float elevation = 0.3F;  ///< The orbit camera's elevation, in radians.
  /// The orbit camera frames a barrel as high as the bounds. Its diameters at the ends and at the waist are
  /// fractions of the bounds' diagonal in x and z.
  float end_diameter = 1;
  float waist_diameter = end_diameter;
  Vec3 backdrop{0.55F, 0.55F, 0.58F};
  GradientMap palette;
};

/// The base class of each scene's simulation.
class World {
 public:
  explicit World(const Queue& queue) : context(queue) {}
  virtual ~World() = default;

  virtual void reset() = 0;
  virtual void step() = 0;
  /// Returns the geometry of the current step. The first call allocates it, so a scene that is never drawn
  /// needs no memory for it.
  virtual const Geometry& geometry() = 0;

  float seconds() const { return to_float(steps) * kTimeStep; }

  DeviceContext context;
  ViewSettings view_settings;
  Index steps = 0;
};

/// The limit on a scene's elements. More would fit neither 32-bit indices nor any device.
constexpr double kMaxElements = 1 << 26;

}  // namespace impasto::scenes
