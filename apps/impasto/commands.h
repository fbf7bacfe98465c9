// The parsed command line. Each command is implemented in its own file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "impasto/media.h"
#include "impasto/options.h"
#include "impasto/scenes.h"
#include "impasto/training.h"
#include "impasto/video.h"

namespace impasto::cli {

/// The options that the commands share: the model, the device, and those of the library's option table.
struct EngineOptions {
  std::string model;  ///< A file, or the name of a bundled model.
  std::string device = "auto";
  int threads = 0;
  Options options{Options::Spelling::Flag, read_guide};
  /// The unparsed values of `--set`. They are split once the model is loaded, since input names may contain
  /// "=".
  std::vector<std::string> assignments;
  std::optional<double> final_mix;  ///< The B of `--mix A..B`.
  std::optional<double> budget;
};

/// The scene options from the command line. An optional field that is not set takes the scene's default.
struct SceneFlags {
  enum class Kind : std::uint8_t { Dendrite, Crowd, Voxels, Points, Trails };
  static constexpr std::array<std::string_view, 5> kNames{"dendrite", "crowd", "voxels", "points", "trails"};

  std::optional<Kind> kind;
  std::uint64_t seed = 0;
  std::optional<Size> size;
  std::filesystem::path input;
  bool is_z_up = false;
  std::optional<std::int64_t> count;
  std::optional<int> resolution;

  DendriteOptions dendrite;
  std::string animation;
  CrowdOptions crowd;
  std::optional<double> throttle;
  std::filesystem::path obstacles;
  VoxelOptions voxels;
  std::string depth_model;
  PointOptions points;
  TrailOptions trails;
};

struct RunCommand {
  EngineOptions engine;
  std::filesystem::path input;
  std::filesystem::path output;
  int still_frames = 0;  ///< The value of `--frames`, or 0 if it is not given.
  VideoOptions video;    ///< The video options. Their `quality` applies to pictures too.
  std::string format;    ///< The file extension of a folder's results, without the dot.
  bool skip_done = false;
  bool resumes = false;
  /// The options that decide the result, as they were typed, by flag.
  std::map<std::string, std::string> settings;
};

struct ViewCommand {
  EngineOptions engine;
  std::string source;  ///< A file, "camera" or a scene's name. An empty string opens the sketch pad.
  bool in_between = false;
  bool is_full_screen = false;
  bool has_stage = false;
  std::string osc_address = "127.0.0.1";
  std::optional<std::uint16_t> osc_port;
  std::filesystem::path presets = "impasto-presets.json";
  SceneFlags scene;  ///< The scene options, which apply if `source` names a scene.
};

struct ConvertCommand {
  EngineOptions engine;
  std::filesystem::path output;
};

struct InfoCommand {
  EngineOptions engine;
  std::optional<Size> size;
};

struct EvalCommand {
  EngineOptions engine;
  std::vector<std::string> inputs;  ///< The input tensors, each as NAME=FILE.npy.
  std::vector<std::string> layers;
  std::filesystem::path folder;
};

struct BenchCommand {
  EngineOptions engine;
  std::optional<Size> size;
  int runs = 0;  ///< The number of timed runs. With 0, the benchmark runs for about a second.
  bool host = false;
  bool json = false;
  bool profile = false;
};

struct TrainCommand {
  EngineOptions engine;  ///< `engine.model` is the model to fine-tune, if any.
  TrainingJob job;
};

struct SceneCommand {
  EngineOptions engine;  ///< `engine.model` is the model of `--effect`, if any.
  SceneFlags scene;
  std::filesystem::path output;
  int frame_count = 240;
  std::optional<double> turns;
  VideoOptions video;
};

struct DevicesCommand {};

using Command = std::variant<RunCommand, InfoCommand, EvalCommand, BenchCommand, ConvertCommand, ViewCommand,
                             TrainCommand, SceneCommand, DevicesCommand>;

/// Parses the arguments. If they ask for help or the version, it prints that and returns nullopt.
std::optional<Command> parse_command_line(int argc, const char* const* argv);

void execute(const RunCommand& command);
void execute(const InfoCommand& command);
void execute(const EvalCommand& command);
void execute(const BenchCommand& command);
void execute(const ConvertCommand& command);
void execute(const ViewCommand& command);
void execute(const TrainCommand& command);
void execute(const SceneCommand& command);
void execute(const DevicesCommand& command);

/// An exception that ends the program with `status`. The cause has already been logged.
struct Exit {
  int status = 1;
};

}  // namespace impasto::cli
