#include "scenes/renderer.h"

namespace impasto {
namespace {

Texture device_texture(const DeviceTensor& picture, Layout layout) {
  return {{layout, picture.type()},
          {picture.shape()[1], picture.shape()[0]},
          {Plane{picture.data()}},
          Memory::Device};
}

}  // namespace

Texture Rendering::texture() const { return device_texture(colour, Layout::Rgb); }

Guides Rendering::guides() const {
  return {.motion = device_texture(motion, Layout::Rg), .depth = device_texture(depth, Layout::Grey)};
}

struct Scene::State {
  std::shared_ptr<scenes::World> world;
  std::optional<scenes::Renderer> renderer;
};

Scene::Scene(std::shared_ptr<scenes::World> world) : state_(new State{std::move(world)}) { reset(); }

scenes::World& Scene::world() const { return *state_->world; }

const Queue& Scene::queue() const { return world().context.queue(); }

void Scene::step(int count) {
  if (count < 0) fail("a scene cannot take {} steps", count);
  for (; count > 0; --count) {
    world().step();
    ++world().steps;
    world().context.flush();
  }
}

void Scene::reset() {
  state_->renderer.reset();
  world().steps = 0;
  world().reset();
  world().context.flush();
}

Camera Scene::orbit(double turns, Size size) const {
  return scenes::orbit_of(world().view_settings, turns, size);
}

Vector3 Scene::backdrop() const { return scenes::from_glm(world().view_settings.backdrop); }

void Scene::set_backdrop(const Vector3& colour) {
  for (const float level : colour) scenes::check_range("a backdrop's colour", level, 0, 1);
  world().view_settings.backdrop = scenes::to_glm(colour);
}

void Scene::set_palette(const std::optional<Palette>& palette) {
  scenes::GradientMap map;
  if (palette) {
    for (const Vector3& colour : *palette) {
      for (const float level : colour) scenes::check_range("a palette's colour", level, 0, 1);
    }
    const auto& [dark, middle, bright] = *palette;
    map = {scenes::to_glm(dark), scenes::to_glm(middle), scenes::to_glm(bright), true};
  }
  world().view_settings.palette = map;
}

Rendering Scene::render(const Camera& camera, Size size) {
  std::optional<scenes::Renderer>& renderer = state_->renderer;
  if (!renderer || renderer->size() != size) renderer.emplace(world().context, size);
  Rendering rendering = renderer->draw(world().geometry(), world().view_settings, camera);
  world().context.flush();
  return rendering;
}

Mesh Scene::mesh() { return read_geometry(world().context, world().geometry()); }

}  // namespace impasto
