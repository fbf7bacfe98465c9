// Deferred shading of a visibility buffer with 2x2 samples per pixel. The sun has a shadow map with
// percentage-closer filtering, and the sky has screen-space ambient occlusion. Both take a few taps in a
// pattern that rotates from pixel to pixel, and are smoothed by a depth-aware 4x4 filter.
#pragma once

#include "scenes/loops/gradient_map.h"
#include "scenes/loops/raster.h"

namespace impasto::scenes {

constexpr int kSamplesAcross = 2;

struct SurfacePoint {
  Vec3 position;
  Vec3 normal;
  Vec3 colour;
  float depth = INFINITY;
  Vec3 motion{0};  ///< The displacement in world space since the last rendering.
  float fog = 0;   ///< The weight with which the point fades into the backdrop.
  float specular = 0.22F;
};

/// Reconstructs what each sample sees: a primitive, the floor or the sky.
struct SceneView {
  VisibilityBuffer visibility;
  const Vertex* vertices;
  /// The vertices' positions in the last frame. It is null if the vertices do not correspond.
  const Vec3* previous_positions;
  Box bounds;
  Vec3 backdrop;
  GradientMap palette;

  IMPASTO_PORTABLE Int2 pixels() const { return visibility.projection.size / kSamplesAcross; }
  IMPASTO_PORTABLE Int2 pixel_at(Index index) const { return {index % pixels().x, index / pixels().x}; }
  IMPASTO_PORTABLE Index index_of(const Int2& pixel) const {
    return Index{glm::clamp(pixel.y, 0, pixels().y - 1)} * pixels().x +
           glm::clamp(pixel.x, 0, pixels().x - 1);
  }
  IMPASTO_PORTABLE static Int2 sample_of(const Int2& pixel, int number) {
    return pixel * kSamplesAcross + Int2(number % kSamplesAcross, number / kSamplesAcross);
  }
  IMPASTO_PORTABLE const AtomicArgMax& hit(const Int2& sample) const {
    return visibility.sample(sample.x, sample.y);
  }

  IMPASTO_PORTABLE SurfacePoint operator[](const Int2& sample) const {
    const Vec2 point = Vec2(sample) + 0.5F;
    if (hit(sample).is_empty()) return background(point);
    SurfacePoint surface = visibility.triangles == nullptr ? on_sphere(hit(sample).index(), point)
                                                           : on_triangle(hit(sample).index(), point);
    surface.colour = palette(surface.colour);
    surface.depth = 1 / hit(sample).score();
    surface.position = visibility.projection.eye + surface.depth * visibility.projection.ray(point);
    const bool is_buried = surface.position.y < bounds.low.y && visibility.projection.eye.y > bounds.low.y;
    return is_buried ? background(point) : surface;
  }

  IMPASTO_PORTABLE Vec3 motion_of(int vertex) const {
    return previous_positions != nullptr && is_valid(previous_positions[vertex])
               ? vertices[vertex].position - previous_positions[vertex]
               : Vec3(0);
  }

  IMPASTO_PORTABLE SurfacePoint on_sphere(int vertex, const Vec2& point) const {
    const Vec4 centre = visibility.projected[vertex];
    const Vec2 offset = (point - Vec2(centre)) / visibility.radius_of(centre);
    const Vec3 normal =
        visibility.projection.axes * Vec3(offset, -std::sqrt(saturate(1 - squared_length(offset))));
    return {.normal = safe_normalize(normal + vertices[vertex].normal, normal),
            .colour = vertices[vertex].colour,
            .motion = motion_of(vertex)};
  }

  IMPASTO_PORTABLE SurfacePoint on_triangle(int primitive, const Vec2& point) const {
    const Triangle triangle = visibility.triangles[primitive];
    const VisibilityBuffer::FixedPoint fixed = VisibilityBuffer::snapped(Vec4(point, 0, 0));
    SurfacePoint surface{.normal = Vec3(0), .colour = Vec3(0)};
    float sum = 0;
    for (int i = 0; i < 3; ++i) {
      const auto corner = [&](int later) {
        return VisibilityBuffer::snapped(visibility.projected[triangle[(i + later) % 3]]);
      };
      const float weight =
          to_float(VisibilityBuffer::area(fixed, corner(1), corner(2))) / visibility.projected[triangle[i]].z;
      surface.normal += weight * vertices[triangle[i]].normal;
      surface.colour += weight * vertices[triangle[i]].colour;
      surface.motion += weight * motion_of(triangle[i]);
      sum += weight;
    }
    return {.normal = safe_normalize(surface.normal / sum),
            .colour = surface.colour / sum,
            .motion = surface.motion / sum};
  }

  /// Intersects a ray with the floor or the sky. The floor lies under the bounds, and fades into the backdrop
  /// around them.
  IMPASTO_PORTABLE SurfacePoint background(const Vec2& point) const {
    const Vec3 ray = visibility.projection.ray(point);
    const float drop = visibility.projection.eye.y - bounds.low.y;
    const float depth = drop / -ray.y;
    if (drop <= 0 || ray.y > -1e-4F)
      return {.position = ray, .normal = Vec3(0), .colour = backdrop, .fog = 1};
    const Vec3 position = visibility.projection.eye + depth * ray;
    const float away = glm::length(xz(position - bounds.centre())) / glm::length(bounds.size());
    return {position, Vec3(0, 1, 0), backdrop, depth, Vec3(0), glm::smoothstep(0.2F, 1.5F, away), 0};
  }
};

/// Writes each pixel's depth, motion vector, position and normal, which are those of its nearest sample.
struct ResolveGBuffer {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Int2 pixel = view.pixel_at(index);
    Int2 sample = SceneView::sample_of(pixel, 0);
    for (int i = 1; i < kSamplesAcross * kSamplesAcross; ++i) {
      if (view.hit(SceneView::sample_of(pixel, i)).packed > view.hit(sample).packed)
        sample = SceneView::sample_of(pixel, i);
    }
    const SurfacePoint surface = view[sample];
    const Vec3 then =
        previous_projection.project(surface.depth < INFINITY ? surface.position - surface.motion
                                                             : previous_projection.eye + surface.position);
    depths[index] = surface.depth;
    motions[index] = then.z > 0 ? (Vec2(sample) + 0.5F - Vec2(then)) / to_float(kSamplesAcross) : Vec2(0);
    positions[index] = surface.position;
    normals[index] = surface.fog < 1 ? surface.normal : Vec3(0);
  }

  SceneView view;
  Projection previous_projection;
  float* depths;
  Vec2* motions;
  Vec3* positions;
  Vec3* normals;  ///< The normal is zero where there is nothing to light.
};

/// Generates taps in the unit disc along a golden-angle spiral, whose phase differs in each of 4x4 pixels.
class Spiral {
 public:
  IMPASTO_PORTABLE Spiral(const Int2& pixel, int taps)
      : phase_(to_float((pixel.x % 4 * 5 + pixel.y % 4 * 4) % 16) / 16),
        per_tap_(1 / to_float(taps)),
        heading_(direction_at(kTwoPi * 7 * phase_)) {}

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

/// Estimates each pixel's visibility of the sun (shadow) and of the sky (ambient occlusion).
struct ShadowAndAO {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Int2 pixel = view.pixel_at(index);
    light_factors[index] = normals[index] == Vec3(0)
                               ? Vec2(1)
                               : Vec2(sun_visibility(pixel, index), sky_visibility(pixel, index));
  }

  IMPASTO_PORTABLE float sun_visibility(const Int2& pixel, Index index) const {
    constexpr int kTaps = 6;
    constexpr float kBlur = 2.5F;  // The filter's radius, in texels of the shadow map.
    const Vec3 point =
        sun.projection.project(positions[index] + normals[index] * ((kBlur + 0.5F) / sun.projection.focal));
    Spiral spiral(pixel, kTaps);
    int lit = 0;
    for (int tap = 0; tap < kTaps; ++tap) {
      const Int2 at = glm::clamp(Vec2(point) + kBlur * spiral.next(), Vec2(0), Vec2(sun.projection.size - 1));
      const AtomicArgMax& blocker = sun.sample(at.x, at.y);
      lit += int{blocker.is_empty() ||
                 blocker.score() < sun.projection.nearness(point.z) + 1 / sun.projection.focal};
    }
    return to_float(lit) / kTaps;
  }

  IMPASTO_PORTABLE float sky_visibility(const Int2& pixel, Index index) const {
    constexpr int kTaps = 10;
    const float reach = 0.05F * glm::length(view.bounds.size());
    const float radius = glm::min(reach * view.visibility.projection.scale_at(depths[index]) / kSamplesAcross,
                                  to_float(view.pixels().y));
    Spiral spiral(pixel, kTaps);
    float hidden = 0;
    for (int tap = 0; tap < kTaps; ++tap) {
      const Index other = view.index_of(pixel + Int2(spiral.next() * (1.5F + radius)));
      const Vec3 offset = positions[other] - positions[index];
      const float rise = glm::dot(offset, normals[index]);
      if (rise < 1e-3F * reach || depths[other] == INFINITY) continue;
      const float distance = glm::length(offset);
      hidden += saturate(rise / distance - 0.1F) * saturate(1.5F - distance / reach);
    }
    return squared(saturate(1 - 1.3F * hidden / kTaps));
  }

  SceneView view;
  VisibilityBuffer sun;
  const float* depths;
  const Vec3* positions;
  const Vec3* normals;
  Vec2* light_factors;  ///< The visibility of the sun in x, and of the sky in y.
};

/// Lights and tone-maps a pixel's samples, and resolves them to sRGB. As in MSAA, consecutive samples of one
/// primitive are shaded once.
struct Shade {
  IMPASTO_PORTABLE void operator()(Index index) const {
    constexpr int kSamples = kSamplesAcross * kSamplesAcross;
    const Int2 pixel = view.pixel_at(index);
    Vec3 sum(0);
    Vec3 colour(0);
    Vec2 light_factor(1);
    float filtered_depth = 0;
    for (int i = 0; i < kSamples; ++i) {
      if (i == 0 || !same_primitive(SceneView::sample_of(pixel, i), SceneView::sample_of(pixel, i - 1))) {
        const SurfacePoint surface = view[SceneView::sample_of(pixel, i)];
        if (surface.fog < 1 && std::abs(surface.depth - filtered_depth) > tolerance_at(surface.depth) / 2)
          light_factor = filtered_light_factor(pixel, filtered_depth = surface.depth);
        colour = tone_map(light_from(surface, light_factor));
      }
      sum += colour;
    }
    for (int channel = 0; channel < 3; ++channel)
      colours[3 * index + channel] = to_srgb8(sum[channel] / kSamples);
  }

  IMPASTO_PORTABLE bool same_primitive(const Int2& one, const Int2& other) const {
    return view.hit(one).is_empty() == view.hit(other).is_empty() &&
           view.hit(one).index() == view.hit(other).index();
  }

  /// Returns the difference in depth below which two samples count as one surface.
  IMPASTO_PORTABLE float tolerance_at(float depth) const {
    return 12 / view.visibility.projection.scale_at(depth);
  }

  /// Filters the light factors over 4x4 pixels, with bilateral weights that favour pixels near `depth`.
  IMPASTO_PORTABLE Vec2 filtered_light_factor(const Int2& pixel, float depth) const {
    const float sharpness = 1 / tolerance_at(depth);
    Vec3 sum(1e-12F);
    for (int y = -2; y < 2; ++y) {
      for (int x = -2; x < 2; ++x) {
        const Index other = view.index_of(pixel + Int2(x, y));
        sum +=
            Vec3(light_factors[other], 1) * (1 / (1 + squared(squared((depths[other] - depth) * sharpness))));
      }
    }
    return Vec2(sum) / sum.z;
  }

  IMPASTO_PORTABLE Vec3 light_from(const SurfacePoint& surface, const Vec2& light_factor) const {
    const Vec3 distant = 0.62F * view.backdrop;
    if (surface.fog >= 1) return distant;

    const Vec3 to_eye = safe_normalize(view.visibility.projection.eye - surface.position);
    const Vec3 sunlight =
        Vec3(1.15F, 1.0F, 0.8F) * (light_factor.x * saturate(glm::dot(surface.normal, to_sun)));
    const Vec3 skylight =
        glm::mix(Vec3(0.3F, 0.25F, 0.23F), Vec3(0.42F, 0.5F, 0.66F), 0.5F + 0.5F * surface.normal.y) *
        (0.15F + 0.85F * light_factor.y);
    const float gloss = std::exp(32 * (glm::dot(surface.normal, safe_normalize(to_sun + to_eye)) - 1));
    const Vec3 glow = glm::max(surface.colour - 1.0F, 0.0F);
    const Vec3 light = surface.colour * (sunlight + skylight) + surface.specular * gloss * sunlight + glow;
    return glm::mix(light, distant, surface.fog);
  }

  /// Compresses highlights smoothly towards white, in place of clipping them.
  IMPASTO_PORTABLE static Vec3 tone_map(const Vec3& light) {
    return 1.1F * light / glm::sqrt(1.0F + 1.21F * light * light);
  }

  SceneView view;
  Vec3 to_sun;
  const float* depths;
  const Vec2* light_factors;
  std::uint8_t* colours;
};

struct StorePreviousPositions {
  IMPASTO_PORTABLE void operator()(Index index) const { positions[index] = vertices[index].position; }

  const Vertex* vertices;
  Vec3* positions;
};

}  // namespace impasto::scenes
