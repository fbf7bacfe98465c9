// The options that describe a scene, for `scene` and for `view`.
#pragma once

#include "commands.h"
#include "option_kinds.h"

namespace impasto::cli {

inline void add_scene_options(CLI::App& app, SceneFlags& scene) {
  constexpr int kMost = 100'000'000;
  constexpr std::array<std::string_view, 3> kShapes{"cube", "sphere", "tree"};
  constexpr std::array<std::string_view, 5> kModes{"wander", "gather", "flow", "boids", "stop"};
  app.add_option("--seed", scene.seed, "The same seed gives the same scene")->type_name("N");
  add_size(app, scene.size, "--size", "Of the scene's pictures");
  app.add_option("--input", scene.input, "dendrite: a mesh; crowd: heights; voxels: depths; points: a cloud")
      ->type_name("FILE");
  app.add_flag("--z-up", scene.is_z_up, "dendrite, points: the input stands along z, and not y");
  add_count(app, "--count", scene.count, kMost, "dendrite: attractors; crowd: agents; trails: chains");
  add_count(app, "--resolution", scene.resolution, kMost,
            "dendrite: voxels across --surface; voxels: cells across");
  add_choice(app, "--shape", kShapes, scene.dendrite.bounds, "dendrite: cube, sphere or tree (default)");
  app.add_option("--animation", scene.animation, "dendrite: which of the input's to follow")
      ->type_name("NAME");
  add_count(app, "--nodes", scene.dendrite.nodes, kMost, "dendrite: the most nodes");
  app.add_flag("--surface", scene.dendrite.shows_surface, "dendrite: one closed surface, in place of tubes");
  add_choice(app, "--mode", kModes, scene.crowd.mode, "crowd: wander, gather, flow (default), boids or stop");
  add_fraction(app, "--throttle", scene.throttle, 1, "crowd: the share of the agents that live");
  app.add_option("--obstacles", scene.obstacles, "crowd: a picture, bright where they are")
      ->type_name("FILE");
  app.add_flag("--fill", scene.voxels.fills, "voxels: cubes, in place of columns");
  add_value(app, "--part", "X,Z,W,D", "voxels: the tile to build, in shares of the whole",
            "four numbers such as 0,0,0.5,0.5", [&scene](const std::string& text) {
              const auto numbers = parse_numbers(text);
              if (!numbers || numbers->size() != scene.voxels.tile.size()) return false;
              std::ranges::copy(*numbers, scene.voxels.tile.begin());
              return true;
            });
  app.add_option("--depth-model", scene.depth_model, "voxels: finds the depths of the input, a photo")
      ->type_name("MODEL");
  add_positive(app, "--reach", "F", "points: how far from the viewer cells are on",
               [&scene](double reach) { scene.points.reach = reach; });
  add_count(app, "--bones", scene.trails.bones, kMost, "trails: in each chain");
}

/// An option would otherwise be without effect.
inline void refuse_other_scenes_options(const CLI::App& app, const SceneFlags& scene) {
  constexpr std::pair<const char*, std::string_view> kTakers[] = {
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
  for (const auto& [option, takers] : kTakers) {
    if (app.count(option) == 0) continue;
    if (!scene.kind ||
        takers.find(SceneFlags::kNames[static_cast<int>(*scene.kind)]) == std::string_view::npos)
      throw Error(fmt::format("{} is only for these scenes: {}", option, takers));
  }
  for (const char* option : {"--z-up", "--animation", "--depth-model"}) {
    if (app.count(option) > 0 && scene.input.empty()) throw Error(fmt::format("{} needs --input", option));
  }
  if (app.count("--shape") > 0 && !scene.input.empty())
    throw Error("a dendrite takes --shape or --input, not both");
}

}  // namespace impasto::cli
