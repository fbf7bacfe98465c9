#include "scenes/island.h"

#include "backends/builtins/noise.h"
#include "scenes/vectors.h"

namespace impasto::scenes {
namespace {

class Island {
 public:
  explicit Island(std::uint64_t seed) : rng_(seed), noise_z_(random_float(rng_, 0, 100)) {}

  Mesh make() && {
    constexpr int kGroundPoints = 150'000;
    constexpr int kPlantings = 260;
    for (int i = 0; i < kGroundPoints; ++i) add_ground(spread(i, kGroundPoints));
    for (int i = 0; i < kPlantings; ++i) {
      const Vec2 place = spread(i, kPlantings) + xz(random_vector(rng_));
      const float height = height_at(place);
      if (height > 0.5F && height < 0.5F * kPeak) add_tree(with_height(place, height));
    }
    return std::move(cloud_);
  }

 private:
  static constexpr float kRadius = 24;
  static constexpr float kPeak = 9;

  /// Spreads points evenly over the disc, on a golden-angle spiral.
  static Vec2 spread(int number, int count) {
    constexpr double kGoldenTurn = 0.3819660112501051;
    return kRadius * std::sqrt(to_float(number) / to_float(count)) *
           direction_at(kTwoPi * to_float(std::fmod(number * kGoldenTurn, 1.0)));
  }

  /// Returns the terrain's height, which is negative in the sea.
  float height_at(const Vec2& place) const {
    const auto noise = [&](float size) {
      return builtins::simplex(place.x / size, place.y / size, noise_z_);
    };
    const float dome = 1 - glm::smoothstep(0.0F, kRadius, glm::length(place));
    return kPeak * (dome * (0.4F + 0.6F * dome * dome) * (1 + 0.3F * noise(15)) +
                    0.12F * noise(11) * std::sqrt(dome) + 0.03F * noise(3.5F) - 0.05F);
  }

  void add(const Vec3& position, const Vec3& colour) {
    cloud_.positions.push_back(from_glm(position));
    cloud_.colours.push_back(from_glm(colour * random_float(rng_, 0.7F, 1)));
  }

  void add_ground(const Vec2& place) {
    const Vec3 sea[] = {{0.1F, 0.6F, 0.6F}, {0.02F, 0.22F, 0.45F}, {0.01F, 0.06F, 0.25F}};
    const Vec3 land[] = {{0.8F, 0.65F, 0.36F},
                         {0.2F, 0.38F, 0.07F},
                         {0.12F, 0.3F, 0.06F},
                         {0.15F, 0.25F, 0.07F},
                         {0.3F, 0.25F, 0.18F},
                         {0.4F, 0.38F, 0.38F},
                         {1, 1, 1}};
    const float height = height_at(place);
    add(with_height(place, std::max(height, 0.0F)),
        height < 0 ? ramp(sea, -height) : ramp(land, height / kPeak));
  }

  void add_tree(const Vec3& root) {
    constexpr int kPoints = 700;
    const Vec3 autumn[] = {{0.85F, 0.55F, 0.05F}, {0.85F, 0.2F, 0.03F}, {0.55F, 0.04F, 0.04F}};
    const bool is_fir = root.y > random_float(rng_, 1, 4);
    const float size = random_float(rng_, 0.8F, 1.3F);
    const Vec3 leaves = is_fir ? Vec3(0.03F, 0.2F, 0.1F) : ramp(autumn, random_float(rng_));
    for (int i = 0; i < kPoints; ++i) {
      const Vec3 heading = safe_normalize(random_vector(rng_));
      const float share = std::sqrt(random_float(rng_));
      if (i % 16 == 0) {
        add(root + size * (Vec3(0, share, 0) + 0.08F * heading), {0.16F, 0.08F, 0.04F});
      } else if (is_fir) {
        const float tier = 0.7F + 0.3F * glm::fract(4 * share);
        add(root +
                size * with_height(safe_normalize(xz(heading)) * (0.85F * share * tier), 3.2F - 2.7F * share),
            leaves);
      } else {
        add(root + size * (Vec3(0, 1.6F, 0) + heading * (0.65F + 0.3F * share)), leaves);
      }
    }
  }

  Rng rng_;
  float noise_z_;  ///< The z of the slice through the 3D noise.
  Mesh cloud_;
};

}  // namespace

Mesh make_island(std::uint64_t seed) { return Island(seed).make(); }

}  // namespace impasto::scenes
