// Turns a film of 2x2 samples for each pixel into a picture: a sun with soft shadows, and a sky that crevices
// see less of. Both are measured with a few taps that turn from pixel to pixel, and smoothed over 4x4 pixels.
#pragma once

#include "scenes/loops/raster.h"

namespace impasto::scenes {

constexpr int kSamplesAcross = 2;

struct Spot {
  Vec3 position;
  Vec3 normal;
  Vec3 colour;
  float depth = INFINITY;
  Vec3 travel{0};  ///< Since the last rendering.
  float haze = 0;  ///< How much of it is the backdrop.
  float shine = 0.22F;
};

/// What each sample sees: a shape, the floor or the sky.
struct Sight {
  Film film;
  const Vertex* vertices;
  const Vec3* earlier;  ///< The vertices' positions. Null if they are other vertices now.
  Box bounds;
  Vec3 backdrop;

  IMPASTO_PORTABLE Int2 pixels() const { return film.lens.size / kSamplesAcross; }
  IMPASTO_PORTABLE Int2 pixel_at(Index index) const { return {index % pixels().x, index / pixels().x}; }
  IMPASTO_PORTABLE Index index_of(const Int2& pixel) const {
    return Index{glm::clamp(pixel.y, 0, pixels().y - 1)} * pixels().x +
           glm::clamp(pixel.x, 0, pixels().x - 1);
  }
  IMPASTO_PORTABLE static Int2 sample_of(const Int2& pixel, int number) {
    return pixel * kSamplesAcross + Int2(number % kSamplesAcross, number / kSamplesAcross);
  }
  IMPASTO_PORTABLE const Contest& hit(const Int2& sample) const { return film.sample(sample.x, sample.y); }

  IMPASTO_PORTABLE Spot operator[](const Int2& sample) const {
    const Vec2 point = Vec2(sample) + 0.5F;
    if (hit(sample).is_empty()) return beyond(point);
    Spot spot = film.triangles == nullptr ? on_ball(hit(sample).winner(), point)
                                          : on_triangle(hit(sample).winner(), point);
    spot.depth = 1 / hit(sample).score();
    spot.position = film.lens.eye + spot.depth * film.lens.ray(point);
    const bool is_buried = spot.position.y < bounds.low.y && film.lens.eye.y > bounds.low.y;
    return is_buried ? beyond(point) : spot;
  }

  IMPASTO_PORTABLE Vec3 travel_of(int vertex) const {
    return earlier != nullptr && is_somewhere(earlier[vertex]) ? vertices[vertex].position - earlier[vertex]
                                                               : Vec3(0);
  }

  IMPASTO_PORTABLE Spot on_ball(int vertex, const Vec2& point) const {
    const Vec4 centre = film.projected[vertex];
    const Vec2 offset = (point - Vec2(centre)) / film.radius_of(centre);
    const Vec3 normal = film.lens.axes * Vec3(offset, -std::sqrt(saturate(1 - squared_length(offset))));
    return {.normal = unit(normal + vertices[vertex].normal, normal),
            .colour = vertices[vertex].colour,
            .travel = travel_of(vertex)};
  }

  IMPASTO_PORTABLE Spot on_triangle(int shape, const Vec2& point) const {
    const Triangle triangle = film.triangles[shape];
    const Film::Fine fine = Film::snapped(Vec4(point, 0, 0));
    Spot spot{.normal = Vec3(0), .colour = Vec3(0)};
    float sum = 0;
    for (int i = 0; i < 3; ++i) {
      const auto corner = [&](int later) { return Film::snapped(film.projected[triangle[(i + later) % 3]]); };
      const float weight = real(Film::area(fine, corner(1), corner(2))) / film.projected[triangle[i]].z;
      spot.normal += weight * vertices[triangle[i]].normal;
      spot.colour += weight * vertices[triangle[i]].colour;
      spot.travel += weight * travel_of(triangle[i]);
      sum += weight;
    }
    return {.normal = unit(spot.normal / sum), .colour = spot.colour / sum, .travel = spot.travel / sum};
  }

  /// The floor lies under the bounds, and fades into the backdrop around them.
  IMPASTO_PORTABLE Spot beyond(const Vec2& point) const {
    const Vec3 ray = film.lens.ray(point);
    const float drop = film.lens.eye.y - bounds.low.y;
    const float depth = drop / -ray.y;
    if (drop <= 0 || ray.y > -1e-4F)
      return {.position = ray, .normal = Vec3(0), .colour = backdrop, .haze = 1};
    const Vec3 position = film.lens.eye + depth * ray;
    const float away = glm::length(on_floor(position - bounds.centre())) / glm::length(bounds.size());
    return {position, Vec3(0, 1, 0), backdrop, depth, Vec3(0), glm::smoothstep(0.2F, 1.5F, away), 0};
  }
};

/// A pixel's depth and motion are those of its nearest sample.
struct Survey {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Int2 pixel = sight.pixel_at(index);
    Int2 sample = Sight::sample_of(pixel, 0);
    for (int i = 1; i < kSamplesAcross * kSamplesAcross; ++i) {
      if (sight.hit(Sight::sample_of(pixel, i)).best > sight.hit(sample).best)
        sample = Sight::sample_of(pixel, i);
    }
    const Spot spot = sight[sample];
    const Vec3 then =
        before.project(spot.depth < INFINITY ? spot.position - spot.travel : before.eye + spot.position);
    depths[index] = spot.depth;
    motions[index] = then.z > 0 ? (Vec2(sample) + 0.5F - Vec2(then)) / real(kSamplesAcross) : Vec2(0);
    positions[index] = spot.position;
    normals[index] = spot.haze < 1 ? spot.normal : Vec3(0);
  }

  Sight sight;
  Lens before;
  float* depths;
  Vec2* motions;
  Vec3* positions;
  Vec3* normals;  ///< Zero where there is nothing to light.
};

/// Points of the unit disc, along a spiral that starts otherwise in each of 4x4 pixels.
class Spiral {
 public:
  IMPASTO_PORTABLE Spiral(const Int2& pixel, int taps)
      : phase_(real((pixel.x % 4 * 5 + pixel.y % 4 * 4) % 16) / 16),
        per_tap_(1 / real(taps)),
        heading_(along(kTurn * 7 * phase_)) {}

  IMPASTO_PORTABLE Vec2 next() {
    const Vec2 golden(-0.7373689F, 0.6754903F);
    heading_ = {heading_.x * golden.x - heading_.y * golden.y, heading_.x * golden.y + heading_.y * golden.x};
    return heading_ * (phase_++ * per_tap_);
  }

 private:
  float phase_;
  float per_tap_;
  Vec2 heading_;
};

struct Expose {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Int2 pixel = sight.pixel_at(index);
    exposures[index] = normals[index] == Vec3(0) ? Vec2(1) : Vec2(sun_at(pixel, index), sky_at(pixel, index));
  }

  IMPASTO_PORTABLE float sun_at(const Int2& pixel, Index index) const {
    constexpr int kTaps = 6;
    constexpr float kBlur = 2.5F;  // In samples of the sun's film.
    const Vec3 point =
        sun.lens.project(positions[index] + normals[index] * ((kBlur + 0.5F) / sun.lens.focal));
    Spiral spiral(pixel, kTaps);
    int lit = 0;
    for (int tap = 0; tap < kTaps; ++tap) {
      const Int2 at = glm::clamp(Vec2(point) + kBlur * spiral.next(), Vec2(0), Vec2(sun.lens.size - 1));
      const Contest& blocker = sun.sample(at.x, at.y);
      lit += int{blocker.is_empty() || blocker.score() < sun.lens.nearness(point.z) + 1 / sun.lens.focal};
    }
    return real(lit) / kTaps;
  }

  IMPASTO_PORTABLE float sky_at(const Int2& pixel, Index index) const {
    constexpr int kTaps = 10;
    const float reach = 0.05F * glm::length(sight.bounds.size());
    const float radius =
        glm::min(reach * sight.film.lens.scale_at(depths[index]) / kSamplesAcross, real(sight.pixels().y));
    Spiral spiral(pixel, kTaps);
    float hidden = 0;
    for (int tap = 0; tap < kTaps; ++tap) {
      const Index other = sight.index_of(pixel + Int2(spiral.next() * (1.5F + radius)));
      const Vec3 offset = positions[other] - positions[index];
      const float rise = glm::dot(offset, normals[index]);
      if (rise < 1e-3F * reach || depths[other] == INFINITY) continue;
      const float distance = glm::length(offset);
      hidden += saturate(rise / distance - 0.1F) * saturate(1.5F - distance / reach);
    }
    return squared(saturate(1 - 1.3F * hidden / kTaps));
  }

  Sight sight;
  Film sun;
  const float* depths;
  const Vec3* positions;
  const Vec3* normals;
  Vec2* exposures;  ///< To the sun, and to the sky.
};

struct Shade {
  IMPASTO_PORTABLE void operator()(Index index) const {
    constexpr int kSamples = kSamplesAcross * kSamplesAcross;
    const Int2 pixel = sight.pixel_at(index);
    Vec3 sum(0);
    Vec3 colour(0);
    Vec2 exposure(1);
    float exposed_depth = 0;
    for (int i = 0; i < kSamples; ++i) {
      if (i == 0 || !sees_same(Sight::sample_of(pixel, i), Sight::sample_of(pixel, i - 1))) {
        const Spot spot = sight[Sight::sample_of(pixel, i)];
        if (spot.haze < 1 && std::abs(spot.depth - exposed_depth) > tolerance_at(spot.depth) / 2)
          exposure = exposure_at(pixel, exposed_depth = spot.depth);
        colour = toned(light_from(spot, exposure));
      }
      sum += colour;
    }
    for (int channel = 0; channel < 3; ++channel)
      colours[3 * index + channel] = to_byte(sum[channel] / kSamples);
  }

  IMPASTO_PORTABLE bool sees_same(const Int2& one, const Int2& other) const {
    return sight.hit(one).is_empty() == sight.hit(other).is_empty() &&
           sight.hit(one).winner() == sight.hit(other).winner();
  }

  /// Depths that differ by less are taken for one surface.
  IMPASTO_PORTABLE float tolerance_at(float depth) const { return 12 / sight.film.lens.scale_at(depth); }

  /// Of the pixels around, those at that depth count most.
  IMPASTO_PORTABLE Vec2 exposure_at(const Int2& pixel, float depth) const {
    const float sharpness = 1 / tolerance_at(depth);
    Vec3 sum(1e-12F);
    for (int y = -2; y < 2; ++y) {
      for (int x = -2; x < 2; ++x) {
        const Index other = sight.index_of(pixel + Int2(x, y));
        sum += Vec3(exposures[other], 1) * (1 / (1 + squared(squared((depths[other] - depth) * sharpness))));
      }
    }
    return Vec2(sum) / sum.z;
  }

  IMPASTO_PORTABLE Vec3 light_from(const Spot& spot, const Vec2& exposure) const {
    const Vec3 distant = 0.62F * sight.backdrop;
    if (spot.haze >= 1) return distant;

    const Vec3 to_eye = unit(sight.film.lens.eye - spot.position);
    const Vec3 sunlight = Vec3(1.15F, 1.0F, 0.8F) * (exposure.x * saturate(glm::dot(spot.normal, to_sun)));
    const Vec3 skylight =
        glm::mix(Vec3(0.3F, 0.25F, 0.23F), Vec3(0.42F, 0.5F, 0.66F), 0.5F + 0.5F * spot.normal.y) *
        (0.15F + 0.85F * exposure.y);
    const float gloss = std::exp(32 * (glm::dot(spot.normal, unit(to_sun + to_eye)) - 1));
    const Vec3 glow = glm::max(spot.colour - 1.0F, 0.0F);
    const Vec3 light = spot.colour * (sunlight + skylight) + spot.shine * gloss * sunlight + glow;
    return glm::mix(light, distant, spot.haze);
  }

  /// Bright light bends towards white, rather than being cut off.
  IMPASTO_PORTABLE static Vec3 toned(const Vec3& light) {
    return 1.1F * light / glm::sqrt(1.0F + 1.21F * light * light);
  }

  Sight sight;
  Vec3 to_sun;
  const float* depths;
  const Vec2* exposures;
  std::uint8_t* colours;
};

struct Remember {
  IMPASTO_PORTABLE void operator()(Index index) const { positions[index] = vertices[index].position; }

  const Vertex* vertices;
  Vec3* positions;
};

}  // namespace impasto::scenes
