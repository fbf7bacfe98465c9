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
  double field_of_view = 30;  ///< The vertical field of view, in degrees.
};

/// A gradient map: the colours, in linear light, that replace a scene's dark, middle and bright ones.
using Palette = std::array<Vector3, 3>;

/// One rendered frame. Each tensor is [height, width, channels].
struct Rendering {
  DeviceTensor colour;  ///< The picture, as uint8 sRGB.
  DeviceTensor depth;   ///< The float32 depth along the camera's axis. It is infinite for the sky.
  /// The float32 motion vectors since the last rendering, in pixels to the right and down.
  DeviceTensor motion;

  /// These two return views of the same memory, for work on the scene's queue. Keep the rendering alive until
  /// that work is done.
  Texture texture() const;
  Guides guides() const;
};

/// The interface of all scenes. Copies refer to the same scene; use it from one thread at a time. A call
/// waits for the device only if it returns host memory, or draws voxels or a dendrite's surface.
class Scene {
 public:
  static constexpr int kStepsPerSecond = 60;

  const Queue& queue() const;

  void step(int count = 1);
  /// Returns to the initial state, from which the same steps give the same result.
  void reset();

  /// Returns a camera that has orbited the scene by `turns` revolutions, and frames it in a picture of this
  /// size.
  Camera orbit(double turns, Size size) const;
  /// Renders the current state. A triangle that crosses the near plane is dropped, not clipped.
  Rendering render(const Camera& camera, Size size);
  /// The colour of the floor and the sky, in linear light.
  Vector3 backdrop() const;
  void set_backdrop(const Vector3& colour);
  /// Recolours what `render` draws, but for the backdrop. Without a palette the scene has its own colours.
  void set_palette(const std::optional<Palette>& palette);
  /// Returns the geometry that `render` would draw.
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
  /// A mesh to grow inside, in place of `bounds`. The growth follows its skeletal animation.
  std::optional<Mesh> mesh;
  std::uint64_t seed = 0;

  // An optional field that is not set takes the default of the bounds.
  std::optional<std::int64_t> attractors;  ///< The approximate number of attractors.
  std::optional<std::int64_t> nodes;       ///< The capacity of the node pool.
  // The influence radius, growth step and kill distance are in units of about the attractors' spacing.
  std::optional<double> influence;
  std::optional<double> growth;
  std::optional<double> kill;
  std::optional<double> speed;  ///< The ripeness that the heaviest nodes gain per second.
  double ripeness = 1;          ///< The ripeness at which a node can sprout, up to 1.

  bool shows_surface = false;  ///< Draws the isosurface of `volume`, in place of a tube per branch.
  int resolution = 128;        ///< The side of `volume`, in voxels.
  double thickness = 2;        ///< The radius of a branch in `volume`, in voxels.
};

/// Branches that grow towards attractors and consume them, by the space colonisation algorithm.
class Dendrite : public Scene {
 public:
  struct Node {
    Vector3 position;  ///< The position in the rest pose.
    int parent = -1;   ///< The index of an earlier node, or -1 for a seed.
    float ripeness = 1;
    float mass = 1;
  };

  struct Growth {
    std::vector<Node> nodes;
    std::vector<Vector3> attractors;  ///< The attractors that remain.
    float unit = 1;
    bool is_full = false;  ///< The node pool is full, and growth has stopped.
  };

  /// The options of the same names, which may change while it grows.
  struct Rules {
    double influence = 0;
    double growth = 0;
    double kill = 0;
    double speed = 0;
  };

  explicit Dendrite(const Queue& queue, const DendriteOptions& options = {});

  Rules rules() const;
  void set_rules(const Rules& rules);

  Growth growth();
  /// Voxelises the branches into float32 [z, y, x], over a cube around the bounds. The value falls from 1 on
  /// a branch's axis to 0 at the distance `thickness`.
  DeviceTensor volume();
};

struct CrowdOptions {
  enum class Mode : std::uint8_t { Wander, Gather, Flow, Boids, Stop };
  /// A rectangle in x and z where agents spawn.
  struct Emitter {
    std::array<float, 2> low;
    std::array<float, 2> high;
  };

  std::int64_t agents = 4096;
  std::uint64_t seed = 0;
  Mode mode = Mode::Flow;
  double throttle = 1;  ///< The fraction of the agents that are alive.

  /// The side of the square ground, which is centred on the origin. An agent is about 2 tall.
  double side = 160;
  /// The height map and the obstacle map are frames as `Texture::of` reads them, with their top at -z. If
  /// neither is set, the ground is a built-in town square.
  std::optional<Tensor> heights;
  std::optional<Tensor> obstacles;  ///< Agents keep away from the bright parts.
  double height = 12;               ///< The height that white stands for in `heights`.
  std::vector<Emitter> emitters;    ///< The default is the whole ground.

  std::array<double, 3> radii{20, 100, 200};  ///< The boids' radii of separation, alignment and cohesion.
};

/// Agents that walk over a height map.
class Crowd : public Scene {
 public:
  struct Agent {
    Vector3 position;
    std::array<float, 2> velocity;  ///< The velocity along x and z.
    float heading = 0;              ///< The angle from x towards z, in radians.
    float life = 0;                 ///< A fade from 0 to 1. The agent is alive if it is above 0.
  };

  explicit Crowd(const Queue& queue, const CrowdOptions& options = {});

  CrowdOptions::Mode mode() const;
  void set_mode(CrowdOptions::Mode mode);
  double throttle() const;
  void set_throttle(double throttle);
  std::vector<Agent> agents();
};

struct VoxelOptions {
  /// Builds stacks of cubes, in place of one column for each cell of the floor grid.
  bool fills = false;
  Vector3 size{1, 0.25, 1};  ///< The size of the whole volume, whose base is centred on the origin.
  /// The part that is built, as fractions of the whole: x, z, width and depth. Cells that extend past the
  /// whole are dropped.
  std::array<double, 4> tile{0, 0, 1, 1};
  Size cells{64, 64};  ///< The number of cells in the tile, along x and z.
  /// The scroll speed in pictures per second, right and down. The picture repeats.
  std::array<double, 2> scroll{};
  std::uint64_t seed = 0;  ///< The seed of the built-in landscape.
};

/// A height field of blocks, whose heights are the brightness of a depth picture. The picture's top lies at
/// -z.
class Voxels : public Scene {
 public:
  explicit Voxels(const Queue& queue, const VoxelOptions& options = {});

  /// These two return a fence that is done once the texture has been read.
  Fence set_depth(const Texture& depth);
  Fence set_colours(const Texture& colours);

  /// Returns the tile's occupancy as float32 [z, y, x]: 1 for the cubes whose centres lie under the height
  /// field, and else 0.
  DeviceTensor volume();
};

struct PointOptions {
  std::optional<Mesh> cloud;  ///< The point cloud. The default is a built-in island.
  std::uint64_t seed = 0;
  /// Cells are active within this distance of the viewer, measured in x and z. The default is 5/8 of the
  /// cloud's longest extent.
  std::optional<double> reach;
  double rest = 0.7;        ///< The size, up to 1, of a point that no wave has enlarged.
  double wave_seconds = 3;  ///< The time between automatic waves, or 0 for none.
};

/// A point cloud in cells, of which only those near the viewer are updated and drawn.
class Points : public Scene {
 public:
  struct Wave {
    Vector3 origin{};
    /// The direction of a plane wave, which scatters the points. Without it, the wave is an expanding sphere.
    std::optional<Vector3> direction;
    double speed = 1;
    double width = 1;
  };

  explicit Points(const Queue& queue, const PointOptions& options = {});

  /// Places the viewer. Until this is called, the viewer circles the centre.
  void set_viewer(const Vector3& position);
  /// Starts a wave. At most eight are active, so a ninth replaces the oldest.
  void emit(const Wave& wave);
};

struct TrailOptions {
  std::int64_t chains = 128;
  int bones = 8;  ///< The number of bones in each chain.
  std::uint64_t seed = 0;
};

/// Skinned chains of bones whose heads move through a noise field. In the rest pose a chain lies along y,
/// with bone i at y = i.
class Trails : public Scene {
 public:
  explicit Trails(const Queue& queue, const TrailOptions& options = {});

  /// Poses the bones relative to the rest pose, until the next step. `moves` is float32 [chain, bone, 10]: a
  /// translation, a quaternion (x, y, z, w) and a scale, in the space of the bone's parent.
  void pose(const AnyTensor& moves);
  /// Returns the joint positions of each chain in turn, starting at its head.
  std::vector<Vector3> joints();
};

}  // namespace impasto
