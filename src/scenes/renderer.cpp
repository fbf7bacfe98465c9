#include "scenes/renderer.h"

#include "scenes/loops/shading.h"

namespace impasto::scenes {
namespace {

Size checked(Size size) {
  constexpr double kLongestSide = 8192;
  return {within("a picture's width", size.width, 1, kLongestSide),
          within("its height", size.height, 1, kLongestSide)};
}

Mat3 axes_along(const Vec3& forward) {
  const Vec3 right = unit(glm::cross(forward, Vec3(0, 1, 0)), Vec3(1, 0, 0));
  return {right, glm::cross(forward, right), forward};
}

float half_height_at_depth_one(const Camera& camera) {
  return std::tan(real(camera.field_of_view) * kTurn / 720);
}

Lens lens_of(const Camera& camera, Size size, const Box& bounds) {
  const Vec3 view = own(camera.target) - own(camera.eye);
  if (!is_finite(view) || unit(view) == Vec3(0)) fail("a camera's eye and target are two finite points");
  within("a field of view", camera.field_of_view, 1, 170);
  const Int2 samples = kSamplesAcross * Int2(size.width, size.height);
  return {own(camera.eye),
          axes_along(unit(view)),
          samples,
          real(samples.y) / 2 / half_height_at_depth_one(camera),
          1e-3F * bounds.longest(),
          0};
}

/// Its film holds the sphere around the bounds.
Lens sun_over(const Box& bounds, int side) {
  const Vec3 to_sun = unit(Vec3(-0.55F, 0.75F, 0.4F));
  const float diameter = 1.05F * glm::length(bounds.size());
  return {bounds.centre() + diameter * to_sun,
          axes_along(-to_sun),
          Int2(side),
          real(side) / diameter,
          0,
          3 * diameter};
}

template <class T>
T* elements_of(const DeviceTensor& tensor) {
  return static_cast<T*>(tensor.data());
}

}  // namespace

Renderer::Renderer(Worker& worker, Size size)
    : worker_(&worker),
      size_(checked(size)),
      sun_side_(static_cast<int>(std::clamp<Index>(2 * std::min(size.width, size.height), 256, 4096))),
      samples_(worker.make<Contest>(size.width * size.height * kSamplesAcross * kSamplesAcross)),
      sun_samples_(worker.make<Contest>(Index{sun_side_} * sun_side_)),
      positions_(worker.make<Vec3>(size.width * size.height)),
      normals_(worker.make<Vec3>(positions_.count)),
      exposures_(worker.make<Vec2>(positions_.count)) {}

Film Renderer::rasterise(const Geometry& geometry, const Lens& lens, const Array<Contest>& samples) {
  const Index shapes = geometry.is_cloud ? geometry.vertices.count : geometry.triangles.count;
  worker_->resize(projected_, geometry.vertices.count);
  if (!pieces_ || pieces_->items() != shapes) pieces_.emplace(*worker_, shapes);
  const Film film{lens, projected_, geometry.triangles, samples};
  worker_->clear(samples);
  worker_->run(projected_.count, Project{lens, geometry.vertices, projected_});
  worker_->run(shapes, DrawSmall{film, pieces_->numbers()});
  pieces_->sum();
  worker_->run(DrawPieces::kItems, DrawPieces{film, pieces_->numbers(), static_cast<int>(shapes)});
  return film;
}

Rendering Renderer::draw(const Geometry& geometry, const Setting& setting, const Camera& camera) {
  const Lens lens = lens_of(camera, size_, setting.bounds);
  const auto picture = [&](DataType type, Index channels) {
    return DeviceTensor(worker_->queue().device(), type, {size_.height, size_.width, channels});
  };
  Rendering result{picture(DataType::UInt8, 3), picture(DataType::Float32, 1), picture(DataType::Float32, 2)};
  auto* depths = elements_of<float>(result.depth);
  const Index pixels = positions_.count;
  const bool knows_motion = geometry.keeps_vertices && last_positions_.count == geometry.vertices.count;

  // The camera comes second, since shading needs its projection of the vertices.
  const Film sun = rasterise(geometry, sun_over(setting.bounds, sun_side_), sun_samples_);
  const Sight sight{rasterise(geometry, lens, samples_), geometry.vertices,
                    knows_motion ? last_positions_.data() : nullptr, setting.bounds, setting.backdrop};
  worker_->run(pixels,
               Survey{sight, last_lens_.value_or(lens), depths, elements_of<Vec2>(result.motion), positions_,
                      normals_},
               {}, {result.depth, result.motion});
  worker_->run(pixels, Expose{sight, sun, depths, positions_, normals_, exposures_});
  worker_->run(pixels,
               Shade{sight, -sun.lens.axes[2], depths, exposures_, elements_of<std::uint8_t>(result.colour)},
               {result.depth}, {result.colour});

  last_lens_ = lens;
  worker_->resize(last_positions_, geometry.keeps_vertices ? geometry.vertices.count : 0);
  worker_->run(last_positions_.count, Remember{geometry.vertices, last_positions_});
  return result;
}

Camera orbit_of(const Setting& setting, double turns, Size size) {
  constexpr double kFirstTurn = 0.08;
  constexpr int kRimPoints = 64;
  const Box& bounds = setting.bounds;
  const float elevation = setting.elevation;
  const Vec2 heading = along(kTurn * real(0.25 - kFirstTurn - std::fmod(turns, 1.0)));
  const Vec3 back = lifted(heading * std::cos(elevation), std::sin(elevation));
  const float aspect = real(checked(size).width) / real(size.height);
  const Vec2 view = half_height_at_depth_one({}) * Vec2(aspect, 1);
  // A barrel looks the same from all sides, so the distance stays.
  const Mat3 axes = axes_along({0, -std::sin(elevation), -std::cos(elevation)});
  float distance = 0;
  for (const Vec2 hoop : {Vec2(setting.ends, -1), Vec2(setting.waist, 0), Vec2(setting.ends, 1)}) {
    const auto [radius, height] =
        std::pair(hoop.x * glm::length(on_floor(bounds.size())) / 2, hoop.y * bounds.size().y / 2);
    for (int i = 0; i < kRimPoints; ++i) {
      const Vec3 rim = lifted(radius * along(kTurn * real(i) / kRimPoints), height) * axes;
      distance = std::max({distance, std::abs(rim.x) / view.x - rim.z, std::abs(rim.y) / view.y - rim.z});
    }
  }
  return {given(bounds.centre() + distance * back), given(bounds.centre())};
}

}  // namespace impasto::scenes
