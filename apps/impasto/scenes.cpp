#include "scenes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "impasto/error.h"
#include "impasto/media.h"
#include "models.h"

namespace impasto::cli {
namespace {

std::optional<Mesh> input_mesh(const SceneFlags& flags) {
  if (flags.input.empty()) return std::nullopt;
  Mesh mesh = read_mesh(flags.input, flags.animation);
  if (flags.is_z_up && mesh.skin) throw Error("--z-up is not for animated files, which always stand along y");
  if (flags.is_z_up) {
    for (Vector3& position : mesh.positions) position = {position[0], position[2], -position[1]};
  }
  return mesh;
}

std::optional<Tensor> input_picture(const std::filesystem::path& file) {
  return file.empty() ? std::nullopt : std::optional(read_picture(file).pixels);
}

Dendrite make_dendrite(const SceneFlags& flags, const Queue& queue, std::vector<std::string>& notes) {
  DendriteOptions options = flags.dendrite;
  options.mesh = input_mesh(flags);
  options.seed = flags.seed;
  options.attractors = flags.count;
  options.resolution = flags.resolution.value_or(options.resolution);
  if (options.mesh && !options.mesh->skin)
    notes.push_back(
        fmt::format("{} has no skin or animation, so the dendrite stands still", flags.input.string()));
  return Dendrite(queue, options);
}

Crowd make_crowd(const SceneFlags& flags, const Queue& queue) {
  CrowdOptions options = flags.crowd;
  options.seed = flags.seed;
  options.throttle = flags.throttle.value_or(options.throttle);
  options.heights = input_picture(flags.input);
  options.obstacles = input_picture(flags.obstacles);
  options.agents = flags.count.value_or(options.agents);
  return Crowd(queue, options);
}

Voxels make_voxels(const SceneFlags& flags, const Queue& queue, std::vector<std::string>& notes) {
  constexpr double kLandscapeSpeed = 0.04;
  const std::optional<Tensor> picture = input_picture(flags.input);
  VoxelOptions options = flags.voxels;
  options.seed = flags.seed;
  if (picture)
    options.size[2] = static_cast<float>(picture->shape()[0]) / static_cast<float>(picture->shape()[1]);
  if (!picture) options.scroll = {kLandscapeSpeed, 0};
  const int across = flags.resolution.value_or(static_cast<int>(options.cells.width));
  const double depth = options.size[2] * options.tile[3] / options.tile[2];
  options.cells = {across, std::max<std::int64_t>(std::llround(across * depth), 1)};
  Voxels voxels(queue, options);
  if (!picture) return voxels;
  const Texture texture = Texture::of(*picture);
  if (flags.depth_model.empty()) {
    voxels.set_depth(texture).wait();
    return voxels;
  }
  FrameSession network(load_model(flags.depth_model), queue);
  const DevicePicture depths(queue.device(), {Layout::Grey, DataType::Float32}, texture.size);
  network.run(texture, depths.texture);
  for (const Note& note : network.prepare(texture, depths.texture).notes)
    notes.push_back("for the depths: " + note.text);
  voxels.set_depth(depths.texture).wait();
  voxels.set_colours(texture).wait();
  return voxels;
}

Points make_points(const SceneFlags& flags, const Queue& queue) {
  PointOptions options = flags.points;
  options.cloud = input_mesh(flags);
  options.seed = flags.seed;
  return Points(queue, options);
}

Trails make_trails(const SceneFlags& flags, const Queue& queue) {
  return Trails(queue, {flags.count.value_or(flags.trails.chains), flags.trails.bones, flags.seed});
}

}  // namespace

AnyScene make_scene(const SceneFlags& flags, const Queue& queue, std::vector<std::string>& notes) {
  using enum SceneFlags::Kind;
  switch (flags.kind.value()) {
    case Dendrite: return make_dendrite(flags, queue, notes);
    case Crowd: return make_crowd(flags, queue);
    case Voxels: return make_voxels(flags, queue, notes);
    case Points: return make_points(flags, queue);
    default: return make_trails(flags, queue);
  }
}

}  // namespace impasto::cli
