#include "scenes/growth_domain.h"

namespace impasto::scenes {
namespace {

constexpr float kJitter = 0.25F;  // The maximum offset of an attractor along each axis, in cells.

GrowthDomain in_a_lattice(Index count, bool is_round, Rng& rng) {
  const int side =
      std::max(2, static_cast<int>(std::lround(std::cbrt(to_float(count) * (is_round ? 12 / kTwoPi : 1)))));
  const Lattice lattice{Int3(side)};
  GrowthDomain domain{.unit = (is_round ? 2 : 1) / to_float(side)};
  if (is_round) domain.rules.influence = 1.29F;
  for (Index i = 0; i < lattice.count(); ++i) {
    const Vec3 point = (Vec3(lattice.cell_at(i)) + 0.5F) / to_float(side) - 0.5F;
    if (!is_round || glm::length(point) <= 0.5F)
      domain.attractors.push_back(point + random_vector(rng) * (kJitter / to_float(side)));
  }
  return domain;
}

/// Scatters attractors in a tree's crown, which is a cone frustum that widens upwards.
GrowthDomain in_a_crown(Index count, Rng& rng) {
  constexpr float kBottom = 4;
  constexpr float kTop = 10;
  constexpr float kNarrowest = 3;
  constexpr float kWidest = 9;
  constexpr float kVolume =
      kTwoPi / 6 * (kTop - kBottom) * (kNarrowest * kNarrowest + kNarrowest * kWidest + kWidest * kWidest);
  GrowthDomain domain{.unit = std::cbrt(kVolume / to_float(count))};
  while (std::ssize(domain.attractors) < count) {
    const Vec3 point{random_float(rng, -kWidest, kWidest), random_float(rng, kBottom, kTop),
                     random_float(rng, -kWidest, kWidest)};
    if (glm::length(xz(point)) <= glm::mix(kNarrowest, kWidest, (point.y - kBottom) / (kTop - kBottom)))
      domain.attractors.push_back(point);
  }
  const int joints = static_cast<int>((kBottom + domain.unit) / (domain.rules.growth * domain.unit)) + 1;
  for (int i = 0; i <= joints; ++i)
    domain.trunk.emplace_back(0, (kBottom + domain.unit) * to_float(i) / to_float(joints), 0);
  return domain;
}

GrowthDomain in_a_mesh(const Mesh& mesh, Index count, Rng& rng) {
  auto [points, spacing] = sample_interior(mesh, count);
  for (Vec3& point : points) point += random_vector(rng) * (kJitter * spacing);
  return {std::move(points), spacing, {2.19F, 1, 0.79F, 66}, 2};
}

}  // namespace

GrowthDomain make_growth_domain(const DendriteOptions& options) {
  using enum DendriteOptions::Bounds;
  constexpr int kMaxSeeds = 4;
  Rng rng(options.seed);
  const auto count = [&](Index usual) {
    return check_range("the number of attractors", options.attractors.value_or(usual), 1, kMaxElements / 2);
  };
  GrowthDomain domain = options.mesh               ? in_a_mesh(*options.mesh, count(12000), rng)
                        : options.bounds == Tree   ? in_a_crown(count(10000), rng)
                        : options.bounds == Sphere ? in_a_lattice(count(17156), true, rng)
                                                   : in_a_lattice(count(4096), false, rng);
  if (domain.trunk.empty()) domain.seeds.resize(options.mesh ? kMaxSeeds : 1 + rng.uniform_index(kMaxSeeds));
  for (int& seed : domain.seeds) seed = static_cast<int>(rng.uniform_index(std::ssize(domain.attractors)));

  const auto [influence, growth, kill, speed] = domain.rules;
  domain.rules = checked_rules({options.influence.value_or(influence), options.growth.value_or(growth),
                                options.kill.value_or(kill), options.speed.value_or(speed)});
  return domain;
}

GrowthDomain::Rules checked_rules(const Dendrite::Rules& rules) {
  const float growth = to_float(check_range("the growth", rules.growth, 0.01, 16));
  return {to_float(check_range("the influence", rules.influence, 0.01, 16)), growth,
          std::min(to_float(check_range("the kill distance", rules.kill, 0.001, 16)), growth),
          to_float(check_range("the speed", rules.speed, 0, 1e6))};
}

}  // namespace impasto::scenes
