#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "scenes/island.h"
#include "scenes/loops/particles.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

struct CloudCell {
  Vec2 centre;
  int first = 0;
  int count = 0;
  bool is_on = false;
};

/// A point cloud that is sorted into the cells of a coarse grid.
struct BinnedCloud {
  explicit BinnedCloud(const Mesh& cloud) : bounds(bounds_of(cloud.positions)) {
    constexpr float kCellsAcross = 16;
    check_mesh(cloud);
    check_range("the number of points", cloud.positions.size(), 1, 2 * kMaxElements);
    const float side = bounds.longest() / kCellsAcross;
    const Lattice lattice{glm::max(glm::ceil(bounds.size() / side), 1.0F)};
    std::vector<std::vector<int>> bins(lattice.count());
    for (int i = 0; i < std::ssize(cloud.positions); ++i) {
      if (const Vec3 point = to_glm(cloud.positions[i]); is_finite(point))
        bins[lattice.index_of(lattice.nearest((point - bounds.low) / side))].push_back(i);
    }
    // A cell with few points is scanner noise, unless the whole cloud is sparse.
    const std::size_t stray = std::min<std::size_t>(64, cloud.positions.size() / 8192);
    for (Index bin = 0; bin < lattice.count(); ++bin) {
      if (bins[bin].size() <= stray) continue;
      cells.push_back({xz(bounds.low + side * (Vec3(lattice.cell_at(bin)) + 0.5F)),
                       static_cast<int>(particles.size()), static_cast<int>(bins[bin].size())});
      for (const int i : bins[bin]) particles.push_back({to_glm(cloud.positions[i]), colour_of(cloud, i)});
    }
    // The points lie on surfaces, whose area in a cell is about half the cell's cross-section.
    spacing = side * std::min(std::sqrt(to_float(cells.size()) / to_float(2 * particles.size())), 0.25F);
  }

  Vec3 colour_of(const Mesh& cloud, int point) const {
    const Vec3 by_height[] = {{0.03F, 0.15F, 0.5F}, {0.05F, 0.55F, 0.5F}, {0.9F, 0.8F, 0.4F}};
    return cloud.colours.empty()
               ? ramp(by_height, (cloud.positions[point][1] - bounds.low.y) / bounds.size().y)
               : to_glm(cloud.colours[point]);
  }

  Box bounds;
  std::vector<CloudCell> cells;
  std::vector<Particle> particles;
  float spacing = 0;
};

class PointWorld final : public World {
 public:
  PointWorld(const Queue& queue, const PointOptions& options, BinnedCloud cloud)
      : World(queue),
        bounds_(cloud.bounds),
        radius_(cloud.spacing),
        reach_(
            to_float(check_range("the reach", options.reach.value_or(bounds_.longest() * 5 / 8), 0, 1e30))),
        rest_(to_float(check_range("the size at rest", options.rest, 0, 1))),
        wave_steps_(
            std::llround(check_range("the time between waves", options.wave_seconds, 0, 1e6) / kTimeStep)),
        rng_(options.seed),
        cells_(std::move(cloud.cells)),
        particles_(context.upload(std::move(cloud.particles))),
        geometry_{.vertices = context.make<Vertex>(particles_.count), .is_cloud = true} {
    view_settings = {.bounds = bounds_.padded(radius_),
                     .elevation = 0.42F,
                     .end_diameter = options.cloud ? 0.9F : 0.6F,
                     .backdrop = {0.035F, 0.04F, 0.06F}};
  }

  void reset() override {
    waves_.clear();
    for (CloudCell& cell : cells_) cell.is_on = false;
    reset_particles(cells_);
    on_ = {};
  }

  void step() override {
    switch_cells(viewer.value_or(xz(bounds_.centre()) + bounds_.longest() / 8 * direction_at(seconds() / 2)));
    if (wave_steps_ > 0 && steps % wave_steps_ == 0) emit(scheduled_wave(steps / wave_steps_));
    UpdateParticles update{on_, particles_, geometry_.vertices, bounds_.longest(), radius_, rest_};
    for (auto& [front, speed] : waves_) {
      front.travelled += speed * kTimeStep;
      update.fronts[update.front_count++] = front;
    }
    context.run(on_.count * ParticleBatch::kMaxSize, update);
  }

  const Geometry& geometry() override { return geometry_; }

  void emit(const Points::Wave& wave) {
    const Vec3 direction = wave.direction ? safe_normalize(to_glm(*wave.direction)) : Vec3(0);
    if (!is_finite(to_glm(wave.origin) + direction) || (wave.direction && direction == Vec3(0)))
      fail("a wave needs a finite origin, and a direction of some length");
    const Wavefront front{to_glm(wave.origin), direction, 0,
                          to_float(check_range("a wave's width", wave.width, 1e-12, 1e12))};
    waves_.emplace_back(front, to_float(check_range("a wave's speed", wave.speed, 0, 1e12)));
    if (waves_.size() > UpdateParticles::kMaxFronts) waves_.pop_front();
  }

  std::optional<Vec2> viewer;

 private:
  /// Returns an automatic wave. Spherical waves from the centre alternate with plane waves from a side.
  Points::Wave scheduled_wave(Index number) const {
    const float extent = bounds_.longest();
    Rng rng = rng_.split(number);
    const Vec3 direction = with_height(direction_at(random_float(rng, 0, kTwoPi)), 0);
    if (number % 2 == 0) return {from_glm(bounds_.centre()), std::nullopt, extent / 5, extent / 40};
    return {from_glm(bounds_.centre() - 0.7F * extent * direction), from_glm(direction), extent / 3,
            extent / 30};
  }

  DeviceArray<ParticleBatch> batches_of(const std::vector<CloudCell>& cells) {
    std::vector<ParticleBatch> batches;
    for (const CloudCell& cell : cells) {
      for (int done = 0; done < cell.count; done += ParticleBatch::kMaxSize)
        batches.push_back({cell.first + done, std::min(cell.count - done, ParticleBatch::kMaxSize)});
    }
    // The length is rounded up, so that the device's memory pool can reuse the buffers.
    batches.resize(round_up(std::ssize(batches), 64), {0, 0});
    return context.upload(std::move(batches));
  }

  void reset_particles(const std::vector<CloudCell>& cells) {
    if (cells.empty()) return;
    const DeviceArray<ParticleBatch> batches = batches_of(cells);
    context.run(batches.count * ParticleBatch::kMaxSize,
                ResetParticles{batches, particles_, geometry_.vertices});
  }

  void switch_cells(const Vec2& place) {
    std::vector<CloudCell> on;
    std::vector<CloudCell> switched_off;
    bool has_changed = false;
    for (CloudCell& cell : cells_) {
      const bool was_on = std::exchange(cell.is_on, glm::distance(cell.centre, place) <= reach_);
      has_changed |= was_on != cell.is_on;
      if (was_on || cell.is_on) (cell.is_on ? on : switched_off).push_back(cell);
    }
    reset_particles(switched_off);
    if (has_changed) on_ = batches_of(on);
  }

  Box bounds_;
  float radius_;
  float reach_;
  float rest_;
  Index wave_steps_;
  Rng rng_;
  std::vector<CloudCell> cells_;
  DeviceArray<Particle> particles_;
  Geometry geometry_;
  DeviceArray<ParticleBatch> on_;
  std::deque<std::pair<Wavefront, float>> waves_;  ///< The active waves, each with its speed.
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::PointWorld;

Points::Points(const Queue& queue, const PointOptions& options)
    : Scene(std::make_shared<PointWorld>(queue, options,
                                         options.cloud
                                             ? scenes::BinnedCloud(*options.cloud)
                                             : scenes::BinnedCloud(scenes::make_island(options.seed)))) {}

void Points::set_viewer(const Vector3& position) {
  static_cast<PointWorld&>(world()).viewer = scenes::xz(scenes::to_glm(position));
}

void Points::emit(const Wave& wave) { static_cast<PointWorld&>(world()).emit(wave); }

}  // namespace impasto
