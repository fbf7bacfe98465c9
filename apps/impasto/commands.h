// What the user asked for. Each command has a file of its own.
#pragma once

#include <cstdint>
#include <filesystem>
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

/// Reads the picture that an option names.
inline Tensor read_pixels(const std::filesystem::path& file) { return read_picture(file).pixels; }

/// The model, the device, and the options of the library's table.
struct EngineOptions {
  std::string model;  ///< A file, or the name of a bundled model.
  std::string device = "auto";
  int threads = 0;
  Options options{Options::Spelling::Flag, read_pixels};
  /// The values of `--set`, which wait for the model: only its inputs tell where a name ends.
  std::vector<std::string> assignments;
  std::optional<double> final_mix;  ///< The B of `--mix A..B`.
  std::optional<double> budget;
};

/// A scene as it was typed. What is not set is left to the scene.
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
  int still_frames = 0;  ///< 0 if it is not given.
  VideoOptions video;    ///< Its quality is that of pictures too.
  std::string format;    ///< For a folder: the results' ending, without the dot.
  bool skip_done = false;
};

struct ViewCommand {
  EngineOptions engine;
  std::string source;  ///< Empty for the sketch pad.
  bool in_between = false;
  SceneFlags scene;  ///< If the source names one.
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
  std::vector<std::string> inputs;  ///< NAME=FILE.npy
  std::vector<std::string> layers;
  std::filesystem::path folder;
};

struct BenchCommand {
  EngineOptions engine;
  std::optional<Size> size;
  int runs = 0;  ///< 0 leaves the number to the clock.
  bool host = false;
  bool json = false;
  bool profile = false;
};

struct TrainCommand {
  EngineOptions engine;  ///< Its model is the one to start from, if any.
  TrainingJob job;
};

struct SceneCommand {
  EngineOptions engine;  ///< Its model is the effect, if any.
  SceneFlags scene;
  std::filesystem::path output;
  int frame_count = 240;
  std::optional<double> turns;
  VideoOptions video;
};

struct DevicesCommand {};

using Command = std::variant<RunCommand, InfoCommand, EvalCommand, BenchCommand, ConvertCommand, ViewCommand,
                             TrainCommand, SceneCommand, DevicesCommand>;

/// Gives nothing if the arguments only asked for help or the version, which it then has printed.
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

/// Ends the program with this status. What went wrong has been told.
struct Exit {
  int status = 1;
};

}  // namespace impasto::cli
