#include "scenes/habitat.h"

namespace impasto::scenes {
namespace {

constexpr float kJitter = 0.25F;  // Of a cell, each way.

Habitat in_a_lattice(Index count, bool is_round, Rng& rng) {
  const int side =
      std::max(2, static_cast<int>(std::lround(std::cbrt(real(count) * (is_round ? 12 / kTurn : 1)))));
  const Lattice lattice{Int3(side)};
  Habitat habitat{.unit = (is_round ? 2 : 1) / real(side)};
  if (is_round) habitat.rules.influence = 1.29F;
  for (Index i = 0; i < lattice.count(); ++i) {
    const Vec3 point = (Vec3(lattice.cell_at(i)) + 0.5F) / real(side) - 0.5F;
    if (!is_round || glm::length(point) <= 0.5F)
      habitat.attractors.push_back(point + roll_vector(rng) * (kJitter / real(side)));
  }
  return habitat;
}

/// A frustum of a cone that widens upwards.
Habitat in_a_crown(Index count, Rng& rng) {
  constexpr float kBottom = 4;
  constexpr float kTop = 10;
  constexpr float kNarrowest = 3;
  constexpr float kWidest = 9;
  constexpr float kVolume =
      kTurn / 6 * (kTop - kBottom) * (kNarrowest * kNarrowest + kNarrowest * kWidest + kWidest * kWidest);
  Habitat habitat{.unit = std::cbrt(kVolume / real(count))};
  while (std::ssize(habitat.attractors) < count) {
    const Vec3 point{roll(rng, -kWidest, kWidest), roll(rng, kBottom, kTop), roll(rng, -kWidest, kWidest)};
    if (glm::length(on_floor(point)) <= glm::mix(kNarrowest, kWidest, (point.y - kBottom) / (kTop - kBottom)))
      habitat.attractors.push_back(point);
  }
  const int joints = static_cast<int>((kBottom + habitat.unit) / (habitat.rules.growth * habitat.unit)) + 1;
  for (int i = 0; i <= joints; ++i)
    habitat.trunk.emplace_back(0, (kBottom + habitat.unit) * real(i) / real(joints), 0);
  return habitat;
}

Habitat in_a_mesh(const Mesh& mesh, Index count, Rng& rng) {
  auto [points, spacing] = fill_mesh(mesh, count);
  for (Vec3& point : points) point += roll_vector(rng) * (kJitter * spacing);
  return {std::move(points), spacing, {2.19F, 1, 0.79F, 66}, 2};
}

}  // namespace

Habitat make_habitat(const DendriteOptions& options) {
  using enum DendriteOptions::Bounds;
  constexpr int kMaxSeeds = 4;
  Rng rng(options.seed);
  const auto count = [&](Index usual) {
    return within("the number of attractors", options.attractors.value_or(usual), 1, kMaxElements / 2);
  };
  Habitat habitat = options.mesh               ? in_a_mesh(*options.mesh, count(12000), rng)
                    : options.bounds == Tree   ? in_a_crown(count(10000), rng)
                    : options.bounds == Sphere ? in_a_lattice(count(17156), true, rng)
                                               : in_a_lattice(count(4096), false, rng);
  if (habitat.trunk.empty())
    habitat.seeds.resize(options.mesh ? kMaxSeeds : 1 + rng.uniform_index(kMaxSeeds));
  for (int& seed : habitat.seeds) seed = static_cast<int>(rng.uniform_index(std::ssize(habitat.attractors)));

  Habitat::Rules& rules = habitat.rules;
  rules.influence = real(within("the influence", options.influence.value_or(rules.influence), 0.01, 16));
  rules.growth = real(within("the growth", options.growth.value_or(rules.growth), 0.01, 16));
  rules.kill =
      std::min(real(within("the kill distance", options.kill.value_or(rules.kill), 0.001, 16)), rules.growth);
  rules.speed = real(within("the speed", options.speed.value_or(rules.speed), 0, 1e6));
  return habitat;
}

}  // namespace impasto::scenes
