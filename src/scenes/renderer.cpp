#include "scenes/renderer.h"

#include "scenes/loops/shading.h"

namespace impasto::scenes {
namespace {

Size checked(Size size) {
  constexpr double kMaxSide = 8192;
  return {check_range("a picture's width", size.width, 1, kMaxSide),
          check_range("its height", size.height, 1, kMaxSide)};
}

Mat3 axes_along(const Vec3& forward) {
  const Vec3 right = safe_normalize(glm::cross(forward, Vec3(0, 1, 0)), Vec3(1, 0, 0));
  return {right, glm::cross(forward, right), forward};
}

float half_height_at_depth_one(const Camera& camera) {
  return std::tan(to_float(camera.field_of_view) * kTwoPi / 720);
}

Projection camera_projection(const Camera& camera, Size size, const Box& bounds) {
  const Vec3 view = to_glm(camera.target) - to_glm(camera.eye);
  if (!is_finite(view) || safe_normalize(view) == Vec3(0))
    fail("a camera's eye and target are two finite points");
  check_range("a field of view", camera.field_of_view, 1, 170);
  const Int2 samples = kSamplesAcross * Int2(size.width, size.height);
  return {to_glm(camera.eye),
          axes_along(safe_normalize(view)),
          samples,
          to_float(samples.y) / 2 / half_height_at_depth_one(camera),
          1e-3F * bounds.longest(),
          0};
}

/// Returns the shadow map's orthographic projection, which covers the bounding sphere.
Projection sun_projection(const Box& bounds, int side) {
  const Vec3 to_sun = safe_normalize(Vec3(-0.55F, 0.75F, 0.4F));
  const float diameter = 1.05F * glm::length(bounds.size());
  return {bounds.centre() + diameter * to_sun,
          axes_along(-to_sun),
          Int2(side),
          to_float(side) / diameter,
          0,
          3 * diameter};
}

template <class T>
T* elements_of(const DeviceTensor& tensor) {
  return static_cast<T*>(tensor.data());
}

}  // namespace

Renderer::Renderer(DeviceContext& context, Size size)
    : context_(&context),
      size_(checked(size)),
      shadow_map_side_(static_cast<int>(std::clamp<Index>(2 * std::min(size.width, size.height), 256, 4096))),
      samples_(context.make<AtomicArgMax>(size.width * size.height * kSamplesAcross * kSamplesAcross)),
      shadow_map_(context.make<AtomicArgMax>(Index{shadow_map_side_} * shadow_map_side_)),
      positions_(context.make<Vec3>(size.width * size.height)),
      normals_(context.make<Vec3>(positions_.count)),
      light_factors_(context.make<Vec2>(positions_.count)) {}

VisibilityBuffer Renderer::rasterise(const Geometry& geometry, const Projection& projection,
                                     const DeviceArray<AtomicArgMax>& samples) {
  const Index primitives = geometry.is_cloud ? geometry.vertices.count : geometry.triangles.count;
  context_->resize(projected_, geometry.vertices.count);
  if (!tile_starts_ || tile_starts_->items() != primitives) tile_starts_.emplace(*context_, primitives);
  const VisibilityBuffer visibility{projection, projected_, geometry.triangles, samples};
  context_->clear(samples);
  context_->run(projected_.count, ProjectVertices{projection, geometry.vertices, projected_});
  context_->run(primitives, RasteriseSmall{visibility, tile_starts_->values()});
  tile_starts_->scan();
  context_->run(RasteriseTiles::kItems,
                RasteriseTiles{visibility, tile_starts_->values(), static_cast<int>(primitives)});
  return visibility;
}

Rendering Renderer::draw(const Geometry& geometry, const ViewSettings& view_settings, const Camera& camera) {
  const Projection projection = camera_projection(camera, size_, view_settings.bounds);
  const auto picture = [&](DataType type, Index channels) {
    return DeviceTensor(context_->queue().device(), type, {size_.height, size_.width, channels});
  };
  Rendering result{picture(DataType::UInt8, 3), picture(DataType::Float32, 1), picture(DataType::Float32, 2)};
  auto* depths = elements_of<float>(result.depth);
  const Index pixels = positions_.count;
  const bool knows_motion = geometry.keeps_vertices && last_positions_.count == geometry.vertices.count;

  // The camera pass comes second, since both passes write `projected_` and shading needs the camera's.
  const VisibilityBuffer sun =
      rasterise(geometry, sun_projection(view_settings.bounds, shadow_map_side_), shadow_map_);
  const SceneView view{rasterise(geometry, projection, samples_),
                       geometry.vertices,
                       knows_motion ? last_positions_.data() : nullptr,
                       view_settings.bounds,
                       view_settings.backdrop,
                       view_settings.palette};
  context_->run(pixels,
                ResolveGBuffer{view, last_projection_.value_or(projection), depths,
                               elements_of<Vec2>(result.motion), positions_, normals_},
                {}, {result.depth, result.motion});
  context_->run(pixels, ShadowAndAO{view, sun, depths, positions_, normals_, light_factors_});
  context_->run(
      pixels,
      Shade{view, -sun.projection.axes[2], depths, light_factors_, elements_of<std::uint8_t>(result.colour)},
      {result.depth}, {result.colour});

  last_projection_ = projection;
  context_->resize(last_positions_, geometry.keeps_vertices ? geometry.vertices.count : 0);
  context_->run(last_positions_.count, StorePreviousPositions{geometry.vertices, last_positions_});
  return result;
}

Camera orbit_of(const ViewSettings& view_settings, double turns, Size size) {
  constexpr double kFirstTurn = 0.08;
  constexpr int kRimPoints = 64;
  const Box& bounds = view_settings.bounds;
  const float elevation = view_settings.elevation;
  const Vec2 heading = direction_at(kTwoPi * to_float(0.25 - kFirstTurn - std::fmod(turns, 1.0)));
  const Vec3 back = with_height(heading * std::cos(elevation), std::sin(elevation));
  const float aspect = to_float(checked(size).width) / to_float(size.height);
  const Vec2 view = half_height_at_depth_one({}) * Vec2(aspect, 1);
  // The barrel is symmetric about y, so the distance is the same all round the orbit.
  const Mat3 axes = axes_along({0, -std::sin(elevation), -std::cos(elevation)});
  float distance = 0;
  for (const Vec2 hoop : {Vec2(view_settings.end_diameter, -1), Vec2(view_settings.waist_diameter, 0),
                          Vec2(view_settings.end_diameter, 1)}) {
    const auto [radius, height] =
        std::pair(hoop.x * glm::length(xz(bounds.size())) / 2, hoop.y * bounds.size().y / 2);
    for (int i = 0; i < kRimPoints; ++i) {
      const Vec3 rim = with_height(radius * direction_at(kTwoPi * to_float(i) / kRimPoints), height) * axes;
      distance = std::max({distance, std::abs(rim.x) / view.x - rim.z, std::abs(rim.y) / view.y - rim.z});
    }
  }
  return {from_glm(bounds.centre() + distance * back), from_glm(bounds.centre())};
}

}  // namespace impasto::scenes
