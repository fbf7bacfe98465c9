// The options that describe a scene, for `scene` and for `view`.
#pragma once

#include "commands.h"
#include "option_kinds.h"

namespace impasto::cli {

inline void add_scene_options(CLI::App& app, SceneFlags& scene) {
  constexpr int kMaxCount = 100'000'000;
  constexpr std::array<std::string_view, 3> kShapes{"cube", "sphere", "tree"};
  constexpr std::array<std::string_view, 5> kModes{"wander", "gather", "flow", "boids", "stop"};
  app.add_option("--seed", scene.seed, "The scene's random seed. The default is 0.")->type_name("N");
  add_size(app, scene.size, "--size",
           "The size of the scene's frames. The default is 1280x720, or 640x360 in the viewer.");
  app.add_option("--input", scene.input,
                 "The scene's input: a mesh for dendrite, a height map for crowd, a depth map for voxels, or "
                 "a point cloud for points. By default a built-in one is used.")
      ->type_name("FILE");
  app.add_flag("--z-up", scene.is_z_up,
               "Takes z as the up axis of the input of dendrite or points. The default is y.");
  add_count(app, "--count", scene.count, kMaxCount,
            "The number of attractors for dendrite, agents for crowd, or chains for trails. The defaults are "
            "4096 agents, 128 chains, and about 10000 attractors in a tree, 4096 in a cube, 17156 in a "
            "sphere and 12000 in a mesh.");
  add_count(app, "--resolution", scene.resolution, kMaxCount,
            "The number of voxels across the --surface of dendrite, or of cells across the grid of voxels. "
            "The defaults are 128 and 64.");
  add_choice(app, "--shape", kShapes, scene.dendrite.bounds,
             "The shape that a dendrite grows in: cube, sphere or tree. The default is tree.");
  app.add_option("--animation", scene.animation,
                 "The animation of the input mesh that a dendrite follows. The default is the first.")
      ->type_name("NAME");
  add_count(
      app, "--nodes", scene.dendrite.nodes, kMaxCount,
      "The maximum number of nodes in a dendrite. The default is about one per attractor, or two in a mesh.");
  app.add_flag("--surface", scene.dendrite.shows_surface,
               "Builds a dendrite as one closed surface, in place of tubes.");
  add_choice(app, "--mode", kModes, scene.crowd.mode,
             "The crowd's behaviour: wander, gather, flow, boids or stop. The default is flow.");
  add_fraction(app, "--throttle", scene.throttle, 1,
               "The fraction of the crowd's agents that are alive. The default is 1.");
  app.add_option("--obstacles", scene.obstacles,
                 "The crowd's obstacle map, a picture in which obstacles are bright.")
      ->type_name("FILE");
  app.add_flag("--fill", scene.voxels.fills, "Builds voxels as stacks of cubes, in place of columns.");
  add_parsed_option(app, "--part", "X,Z,W,D",
                    "The tile of the voxels to build, as fractions of the whole. The default is 0,0,1,1.",
                    "four numbers such as 0,0,0.5,0.5", [&scene](const std::string& text) {
                      const auto numbers = parse_numbers(text);
                      if (!numbers || numbers->size() != scene.voxels.tile.size()) return false;
                      std::ranges::copy(*numbers, scene.voxels.tile.begin());
                      return true;
                    });
  app.add_option("--depth-model", scene.depth_model,
                 "The model that estimates the depth map for voxels, whose input is then a photo.")
      ->type_name("MODEL");
  add_positive(app, "--reach", "F",
               "The distance from the viewer within which points are active. The default is 5/8 of the "
               "cloud's longest extent.",
               [&scene](double reach) { scene.points.reach = reach; });
  add_count(app, "--bones", scene.trails.bones, kMaxCount,
            "The number of bones in each chain of trails. The default is 8.");
}

/// Throws if an option would have no effect on the chosen scene.
inline void check_scene_options(const CLI::App& app, const SceneFlags& scene) {
  constexpr std::pair<const char*, std::string_view> kScenesByOption[] = {
      {"--seed", "dendrite, crowd, voxels, points, trails"},
      {"--size", "dendrite, crowd, voxels, points, trails"},
      {"--input", "dendrite, crowd, voxels, points"},
      {"--z-up", "dendrite, points"},
      {"--count", "dendrite, crowd, trails"},
      {"--resolution", "dendrite, voxels"},
      {"--shape", "dendrite"},
      {"--animation", "dendrite"},
      {"--nodes", "dendrite"},
      {"--surface", "dendrite"},
      {"--mode", "crowd"},
      {"--throttle", "crowd"},
      {"--obstacles", "crowd"},
      {"--fill", "voxels"},
      {"--part", "voxels"},
      {"--depth-model", "voxels"},
      {"--reach", "points"},
      {"--bones", "trails"}};
  for (const auto& [option, scene_names] : kScenesByOption) {
    if (app.count(option) == 0) continue;
    if (!scene.kind ||
        scene_names.find(SceneFlags::kNames[static_cast<int>(*scene.kind)]) == std::string_view::npos)
      throw Error(fmt::format("{} is only for these scenes: {}", option, scene_names));
  }
  for (const char* option : {"--z-up", "--animation", "--depth-model"}) {
    if (app.count(option) > 0 && scene.input.empty()) throw Error(fmt::format("{} needs --input", option));
  }
  if (app.count("--shape") > 0 && !scene.input.empty())
    throw Error("a dendrite takes --shape or --input, not both");
}

}  // namespace impasto::cli
