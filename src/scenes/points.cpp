#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "scenes/island.h"
#include "scenes/loops/motes.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

struct Parcel {
  Vec2 centre;
  int first = 0;
  int count = 0;
  bool is_on = false;
};

/// A cloud in the order of its cells.
struct SplitCloud {
  explicit SplitCloud(const Mesh& cloud) : bounds(bounds_of(cloud.positions)) {
    constexpr float kCellsAcross = 16;
    check_mesh(cloud);
    within("the number of points", cloud.positions.size(), 1, 2 * kMaxElements);
    const float side = bounds.longest() / kCellsAcross;
    const Lattice lattice{glm::max(glm::ceil(bounds.size() / side), 1.0F)};
    std::vector<std::vector<int>> cells(lattice.count());
    for (int i = 0; i < std::ssize(cloud.positions); ++i) {
      if (const Vec3 point = own(cloud.positions[i]); is_finite(point))
        cells[lattice.index_of(lattice.nearest((point - bounds.low) / side))].push_back(i);
    }
    // A cell of few points is a scanner's noise, unless the whole cloud has few.
    const std::size_t stray = std::min<std::size_t>(64, cloud.positions.size() / 8192);
    for (Index cell = 0; cell < lattice.count(); ++cell) {
      if (cells[cell].size() <= stray) continue;
      parcels.push_back({on_floor(bounds.low + side * (Vec3(lattice.cell_at(cell)) + 0.5F)),
                         static_cast<int>(motes.size()), static_cast<int>(cells[cell].size())});
      for (const int i : cells[cell]) motes.push_back({own(cloud.positions[i]), colour_of(cloud, i)});
    }
    // The points lie on surfaces, of which a cell holds about half its cross-section.
    spacing = side * std::min(std::sqrt(real(parcels.size()) / real(2 * motes.size())), 0.25F);
  }

  Vec3 colour_of(const Mesh& cloud, int point) const {
    const Vec3 by_height[] = {{0.03F, 0.15F, 0.5F}, {0.05F, 0.55F, 0.5F}, {0.9F, 0.8F, 0.4F}};
    return cloud.colours.empty()
               ? ramp(by_height, (cloud.positions[point][1] - bounds.low.y) / bounds.size().y)
               : own(cloud.colours[point]);
  }

  Box bounds;
  std::vector<Parcel> parcels;
  std::vector<Mote> motes;
  float spacing = 0;
};

class PointWorld final : public World {
 public:
  PointWorld(const Queue& queue, const PointOptions& options, SplitCloud cloud)
      : World(queue),
        bounds_(cloud.bounds),
        radius_(cloud.spacing),
        reach_(real(within("the reach", options.reach.value_or(bounds_.longest() * 5 / 8), 0, 1e30))),
        rest_(real(within("the size at rest", options.rest, 0, 1))),
        wave_steps_(std::llround(within("the time between waves", options.wave_seconds, 0, 1e6) / kTick)),
        rng_(options.seed),
        parcels_(std::move(cloud.parcels)),
        motes_(worker.upload(std::move(cloud.motes))),
        geometry_{.vertices = worker.make<Vertex>(motes_.count), .is_cloud = true} {
    setting = {.bounds = bounds_.padded(radius_),
               .elevation = 0.42F,
               .ends = options.cloud ? 0.9F : 0.6F,
               .backdrop = {0.035F, 0.04F, 0.06F}};
  }

  void reset() override {
    waves_.clear();
    for (Parcel& parcel : parcels_) parcel.is_on = false;
    invalidate(parcels_);
    on_ = {};
  }

  void step() override {
    switch_cells(viewer.value_or(on_floor(bounds_.centre()) + bounds_.longest() / 8 * along(seconds() / 2)));
    if (wave_steps_ > 0 && steps % wave_steps_ == 0) emit(own_wave(steps / wave_steps_));
    Stir stir{on_, motes_, geometry_.vertices, bounds_.longest(), radius_, rest_};
    for (auto& [front, speed] : waves_) {
      front.travelled += speed * kTick;
      stir.fronts[stir.front_count++] = front;
    }
    worker.run(on_.count * Batch::kMost, stir);
  }

  const Geometry& geometry() override { return geometry_; }

  void emit(const Points::Wave& wave) {
    const Vec3 direction = wave.direction ? unit(own(*wave.direction)) : Vec3(0);
    if (!is_finite(own(wave.origin) + direction) || (wave.direction && direction == Vec3(0)))
      fail("a wave needs a finite origin, and a direction of some length");
    const Front front{own(wave.origin), direction, 0,
                      real(within("a wave's width", wave.width, 1e-12, 1e12))};
    waves_.emplace_back(front, real(within("a wave's speed", wave.speed, 0, 1e12)));
    if (waves_.size() > Stir::kMaxFronts) waves_.pop_front();
  }

  std::optional<Vec2> viewer;

 private:
  /// Rings from the middle and sweeps from a side take turns.
  Points::Wave own_wave(Index number) const {
    const float extent = bounds_.longest();
    Rng rng = rng_.split(number);
    const Vec3 direction = lifted(along(roll(rng, 0, kTurn)), 0);
    if (number % 2 == 0) return {given(bounds_.centre()), std::nullopt, extent / 5, extent / 40};
    return {given(bounds_.centre() - 0.7F * extent * direction), given(direction), extent / 3, extent / 30};
  }

  Array<Batch> batches_of(const std::vector<Parcel>& parcels) {
    std::vector<Batch> batches;
    for (const Parcel& parcel : parcels) {
      for (int done = 0; done < parcel.count; done += Batch::kMost)
        batches.push_back({parcel.first + done, std::min(parcel.count - done, Batch::kMost)});
    }
    // Lengths repeat, so that the device's spare buffers serve.
    batches.resize(round_up(std::ssize(batches), 64), {0, 0});
    return worker.upload(std::move(batches));
  }

  void invalidate(const std::vector<Parcel>& parcels) {
    if (parcels.empty()) return;
    const Array<Batch> batches = batches_of(parcels);
    worker.run(batches.count * Batch::kMost, Invalidate{batches, motes_, geometry_.vertices});
  }

  void switch_cells(const Vec2& place) {
    std::vector<Parcel> on;
    std::vector<Parcel> switched_off;
    bool has_changed = false;
    for (Parcel& parcel : parcels_) {
      const bool was_on = std::exchange(parcel.is_on, glm::distance(parcel.centre, place) <= reach_);
      has_changed |= was_on != parcel.is_on;
      if (was_on || parcel.is_on) (parcel.is_on ? on : switched_off).push_back(parcel);
    }
    invalidate(switched_off);
    if (has_changed) on_ = batches_of(on);
  }

  Box bounds_;
  float radius_;
  float reach_;
  float rest_;
  Index wave_steps_;
  Rng rng_;
  std::vector<Parcel> parcels_;
  Array<Mote> motes_;
  Geometry geometry_;
  Array<Batch> on_;
  std::deque<std::pair<Front, float>> waves_;  ///< With their speeds.
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::PointWorld;

Points::Points(const Queue& queue, const PointOptions& options)
    : Scene(std::make_shared<PointWorld>(queue, options,
                                         options.cloud
                                             ? scenes::SplitCloud(*options.cloud)
                                             : scenes::SplitCloud(scenes::make_island(options.seed)))) {}

void Points::set_viewer(const Vector3& position) {
  static_cast<PointWorld&>(world()).viewer = scenes::on_floor(scenes::own(position));
}

void Points::emit(const Wave& wave) { static_cast<PointWorld&>(world()).emit(wave); }

}  // namespace impasto
