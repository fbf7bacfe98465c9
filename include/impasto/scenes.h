// Procedural scenes, whose state stays on the device. This is in the library `impasto_scenes`. Y is up. See
// docs/scenes.md.
#pragma once

#include "impasto/effects.h"
#include "impasto/meshes.h"

namespace impasto {

namespace scenes {
class World;
}

struct Camera {
  Vector3 eye{0, 0, 1};
  Vector3 target{0, 0, 0};
  double field_of_view = 30;  ///< From top to bottom, in degrees.
};

/// Each tensor is [height, width, channels].
struct Rendering {
  DeviceTensor colour;  ///< uint8 sRGB.
  DeviceTensor depth;   ///< float32: along the camera's axis, and infinite for the sky.
  DeviceTensor motion;  ///< float32: pixels to the right and down since the last rendering.

  /// The same memory, for work on the scene's queue. Keep the rendering until that is done.
  Texture texture() const;
  Guides guides() const;
};

/// What all scenes do. Copies refer to the same one; use it from one thread at a time. Only the calls that
/// give host memory wait for the device, and those that draw voxels or a dendrite's surface.
class Scene {
 public:
  static constexpr int kStepsPerSecond = 60;

  const Queue& queue() const;

  void step(int count = 1);
  /// Back to the start, from which the same steps give the same result.
  void reset();

  /// A camera that has gone this far round the scene, and fits it into a picture of that size.
  Camera orbit(double turns, Size size) const;
  /// A triangle that reaches behind the camera is left out.
  Rendering render(const Camera& camera, Size size);
  /// What `render` would draw.
  Mesh mesh();

 protected:
  explicit Scene(std::shared_ptr<scenes::World> world);
  scenes::World& world() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct DendriteOptions {
  enum class Bounds : std::uint8_t { Cube, Sphere, Tree };

  Bounds bounds = Bounds::Tree;
  std::optional<Mesh> mesh;  ///< Grows inside this instead, and follows its skin.
  std::uint64_t seed = 0;

  // What is not set is left to the bounds.
  std::optional<std::int64_t> attractors;  ///< About this many.
  std::optional<std::int64_t> nodes;       ///< The size of the pool.
  // In units, which are about the attractors' spacing.
  std::optional<double> influence;
  std::optional<double> growth;
  std::optional<double> kill;
  std::optional<double> speed;  ///< At which the heaviest nodes ripen, each second.
  double ripeness = 1;          ///< From which a node sprouts, up to 1.

  bool shows_surface = false;  ///< Draws the surface of `volume`, in place of a tube for each branch.
  int resolution = 128;        ///< Of `volume`.
  double thickness = 2;        ///< Of a branch there, in voxels.
};

/// Branches that grow towards attractors, and use them up (space colonisation).
class Dendrite : public Scene {
 public:
  struct Node {
    Vector3 position;  ///< At rest.
    int parent = -1;   ///< An earlier node, or -1 for a seed.
    float ripeness = 1;
    float mass = 1;
  };

  struct Growth {
    std::vector<Node> nodes;
    std::vector<Vector3> attractors;  ///< Those that are left.
    float unit = 1;
    bool is_full = false;  ///< The pool is used up, and growth has stopped.
  };

  explicit Dendrite(const Queue& queue, const DendriteOptions& options = {});

  Growth growth();
  /// float32 [z, y, x] over a cube around the bounds: 1 on a branch, and 0 from its thickness on.
  DeviceTensor volume();
};

struct CrowdOptions {
  enum class Mode : std::uint8_t { Wander, Gather, Flow, Boids, Stop };
  /// A rectangle of x and z.
  struct Emitter {
    std::array<float, 2> low;
    std::array<float, 2> high;
  };

  std::int64_t agents = 4096;
  std::uint64_t seed = 0;
  Mode mode = Mode::Flow;
  double throttle = 1;  ///< The share of the agents that live.

  double side = 160;  ///< Of the square ground, around the origin. An agent is about 2 tall.
  /// Frames, as `Texture::of` reads them, with their top at -z. Without either, there is a built-in square.
  std::optional<Tensor> heights;
  std::optional<Tensor> obstacles;  ///< Agents keep away from the bright parts.
  double height = 12;               ///< Of white in `heights`.
  std::vector<Emitter> emitters;    ///< By default all of the ground.

  std::array<double, 3> radii{20, 100, 200};  ///< Of boids: for separation, alignment and cohesion.
};

/// Agents that walk over a height map.
class Crowd : public Scene {
 public:
  struct Agent {
    Vector3 position;
    std::array<float, 2> velocity;  ///< Along x and z.
    float heading = 0;              ///< In radians, from x towards z.
    float life = 0;                 ///< Up to 1. It lives if that is above 0.
  };

  explicit Crowd(const Queue& queue, const CrowdOptions& options = {});

  void set_mode(CrowdOptions::Mode mode);
  void set_throttle(double throttle);
  std::vector<Agent> agents();
};

struct VoxelOptions {
  /// Cubes, in place of one column for each cell of the floor grid.
  bool fills = false;
  Vector3 size{1, 0.25, 1};  ///< Of the whole volume, which stands on the origin.
  /// The part that is built, in shares of the whole: x, z, width and depth. Cells that leave the whole are
  /// dropped.
  std::array<double, 4> tile{0, 0, 1, 1};
  Size cells{64, 64};              ///< Of the tile, along x and z.
  std::array<double, 2> scroll{};  ///< Pictures each second, right and down. The picture repeats.
  std::uint64_t seed = 0;          ///< For the built-in landscape.
};

/// Blocks as high as a depth picture is bright. Its top lies at -z.
class Voxels : public Scene {
 public:
  explicit Voxels(const Queue& queue, const VoxelOptions& options = {});

  /// Both have read the texture by the time that the fence is done.
  Fence set_depth(const Texture& depth);
  Fence set_colours(const Texture& colours);

  /// float32 [z, y, x] over the tile: 1 for the cubes whose centres lie under the height, and else 0.
  DeviceTensor volume();
};

struct PointOptions {
  std::optional<Mesh> cloud;  ///< By default a built-in island.
  std::uint64_t seed = 0;
  /// Cells are on within this distance of the viewer, along x and z. By default 5/8 of the longest extent.
  std::optional<double> reach;
  double rest = 0.7;        ///< The size, up to 1, of a point that no wave has raised.
  double wave_seconds = 3;  ///< Between the scene's own waves. 0 for none.
};

/// A point cloud in cells, of which only those near the viewer are updated and drawn.
class Points : public Scene {
 public:
  struct Wave {
    Vector3 origin{};
    /// Where a plane wave goes, which scatters the points. Without it, the wave is a growing sphere.
    std::optional<Vector3> direction;
    double speed = 1;
    double width = 1;
  };

  explicit Points(const Queue& queue, const PointOptions& options = {});

  /// Until this is called, the viewer walks round the middle.
  void set_viewer(const Vector3& position);
  /// The ninth wave ends the oldest.
  void emit(const Wave& wave);
};

struct TrailOptions {
  std::int64_t chains = 128;
  int bones = 8;  ///< In each.
  std::uint64_t seed = 0;
};

/// Chains of bones whose heads swim through noise. At rest each lies along y, with bones 1 apart from 0 on.
class Trails : public Scene {
 public:
  explicit Trails(const Queue& queue, const TrailOptions& options = {});

  /// Moves the bones from rest, until the next step. `moves` is float32 [chain, bone, 10]: a translation, a
  /// quaternion (x, y, z, w) and a scale, in the space of the bone's parent.
  void pose(const AnyTensor& moves);
  /// Of each chain in turn, from its head.
  std::vector<Vector3> joints();
};

}  // namespace impasto
