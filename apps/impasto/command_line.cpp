#include "commands.h"
#include "option_kinds.h"
#include "scene_options.h"
#include "table_options.h"

namespace impasto::cli {
namespace {

constexpr int kMaxThreads = 1024;

bool is_any(const OptionInfo& /*option*/) { return true; }
bool is_precision(const OptionInfo& option) { return option.name == "precision"; }
bool is_for_tensors(const OptionInfo& option) { return option.group == OptionGroup::Session; }
bool is_for_sample_inputs(const OptionInfo& option) { return is_for_tensors(option) || option.name == "set"; }

void add_device_options(CLI::App& app, EngineOptions& engine) {
  app.add_option("--device", engine.device, "auto (default), or a name that `impasto devices` lists.")
      ->type_name("NAME");
  add_count(app, "--threads", engine.threads, kMaxThreads,
            "The number of CPU threads. The default is one for each core.");
}

void add_model(CLI::App& app, EngineOptions& engine) {
  app.add_option("MODEL", engine.model,
                 "An ONNX or .pict file, or a bundled model: flowers, paint or upscale2x.")
      ->required()
      ->type_name("");
  add_device_options(app, engine);
}

void add_budget(CLI::App& app, EngineOptions& engine) {
  add_positive(app, "--budget", "MS", "Runs each frame in slices of this many milliseconds.",
               [&engine](double budget) { engine.budget = budget; });
}

void add_encoding_options(CLI::App& app, VideoOptions& video) {
  add_value(app, "--quality", "N", "Of JPEG, WebP or video, from 0 to 100", "a whole number from 0 to 100",
            [&video](const std::string& text) {
              const auto numbers = parse_numbers(text);
              if (!numbers || numbers->size() != 1 || !is_count(numbers->front() + 1, 101)) return false;
              video.quality = static_cast<int>(numbers->front());
              return true;
            });
  app.add_option("--codec", video.codec, "An FFmpeg encoder, such as libx265 or ffv1")->type_name("NAME");
  app.add_option("--pixel-format", video.pixel_format, "The video's, by FFmpeg's name, such as yuv420p10le")
      ->type_name("NAME");
  const auto take_options = [&video](const std::vector<std::string>& options) {
    for (const std::string& option : options) {
      const std::size_t sign = option.find('=');
      if (sign == std::string::npos)
        throw Error(fmt::format("--codec-option takes NAME=VALUE, not '{}'", option));
      video.codec_options[option.substr(0, sign)] = option.substr(sign + 1);
    }
  };
  app.add_option_function<std::vector<std::string>>("--codec-option", take_options,
                                                    "One of the encoder's own, such as preset=slow")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_count(app, "--every", video.every, 16,
            "Run the model on one frame of this many, and warp between those");
}

void add_video_options(CLI::App& app, VideoOptions& video) {
  add_encoding_options(app, video);
  add_time(app, "--start", "Where in the video to begin", [&video](double time) { video.start = time; });
  add_time(app, "--end", "Where to stop", [&video](double time) { video.end = time; });
  add_choice(app, "--deinterlace", std::to_array<std::string_view>({"auto", "on", "off"}), video.deinterlace,
             "Make a frame of each field: auto (default) where the video is flagged interlaced, on or off");
  add_value(app, "--matrix", "NAME", "The video's colours, if it states none or wrong ones: 601, 709 or 2020",
            "601, 709 or 2020", [&video](const std::string& text) {
              for (const auto& [name, matrix] :
                   {std::pair("601", Matrix::Bt601), {"709", Matrix::Bt709}, {"2020", Matrix::Bt2020}}) {
                for (const std::string prefix : {"", "bt", "bt."}) {
                  if (lower_case(text) == prefix + name) video.matrix = matrix;
                }
              }
              return video.matrix.has_value();
            });
}

void add_options(CLI::App& app, ConvertCommand& convert) {
  app.add_option("OUT.onnx", convert.output, "The model, with these options in its metadata")
      ->required()
      ->type_name("");
  add_table_options(app, convert.engine, [](const OptionInfo& option) { return option.is_stored; });
}

void add_options(CLI::App& app, RunCommand& run) {
  app.add_option("INPUT", run.input, "A picture (PNG, JPEG, WebP), a folder, a video, or - for Y4M")
      ->required()
      ->type_name("");
  app.add_option("OUTPUT", run.output, "The same kind of thing; its ending chooses the format")
      ->required()
      ->type_name("");
  add_table_options(app, run.engine, is_any);
  add_budget(app, run.engine);
  app.add_option("--format", run.format, "For a folder: png, jpg or webp (default: each picture's own)")
      ->type_name("ENDING");
  app.add_flag("--skip-done", run.skip_done, "For a folder: leave out pictures whose results exist");
  add_count(app, "--frames", run.still_frames, 1'000'000,
            "Run on a picture this many times, as for feedback");
  add_video_options(app, run.video);
}

void add_options(CLI::App& app, ViewCommand& view) {
  app.add_option("SOURCE", view.source,
                 "A picture, a video, camera or a scene's name; without one, a sketch pad")
      ->type_name("");
  add_table_options(app, view.engine, is_any);
  add_budget(app, view.engine);
  app.add_flag("--in-between", view.in_between, "Warp the last results while the next is computed");
  add_scene_options(app, view.scene);
}

void complete(const CLI::App& app, ViewCommand& view) {
  if (std::error_code missing; !std::filesystem::is_regular_file(view.source, missing))
    view.scene.kind = named_value<SceneFlags::Kind>(SceneFlags::kNames, view.source);
  refuse_other_scenes_options(app, view.scene);
}

void add_options(CLI::App& app, InfoCommand& info) {
  add_size(app, info.size);
  add_table_options(app, info.engine, is_for_sample_inputs);
}

void add_options(CLI::App& app, EvalCommand& eval) {
  app.add_option("INPUTS", eval.inputs, "A tensor for each input")->type_name("NAME=FILE.npy");
  add_table_options(app, eval.engine, is_for_tensors);
  app.add_option("--out", eval.folder, "The folder for 0.npy, 1.npy, ...")->required()->type_name("DIR");
  app.add_option("--keep", eval.layers, "Write this inner layer too, after the outputs")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_options(CLI::App& app, BenchCommand& bench) {
  add_size(app, bench.size);
  add_table_options(app, bench.engine, is_for_sample_inputs);
  add_count(app, "--runs", bench.runs, 1'000'000, "Timed runs (default: about a second's worth)");
  app.add_flag("--host", bench.host, "Time 8-bit frames from host memory to host memory, copies overlapped");
  app.add_flag("--profile", bench.profile, "List each fused step with its time, FLOP/s and bytes/s");
  app.add_flag("--json", bench.json, "Print JSON");
}

void add_pair_options(CLI::App& app, TrainingJob& job) {
  add_value(app, "--pairs", "KIND", "pix2pix: side-by-side or edges (default: told from the pictures)",
            "side-by-side or edges", [&job](const std::string& text) {
              job.pairs =
                  lower_case(text) == "edges" ? TrainingJob::Pairs::Edges : TrainingJob::Pairs::SideBySide;
              return lower_case(text) == "edges" || lower_case(text) == "side-by-side";
            });
  app.add_option("--targets", job.targets, "pix2pix: a folder with the target of each picture")
      ->type_name("DIR");
  app.add_flag("--swap", job.swaps, "pix2pix: learn a pair's first picture from its second");
  add_positive(app, "--zoom", "F", "pix2pix: how many samples fit along a picture's shorter side",
               [&job](double zoom) { job.zoom = zoom; });
  add_positive(app, "--edge-threshold", "F", "pix2pix: the contrast that makes an edge (default: 0.15)",
               [&job](double threshold) { job.edge_threshold = threshold; });
}

void add_options(CLI::App& app, TrainCommand& train) {
  constexpr int kMost = 100'000'000;
  TrainingJob& job = train.job;
  constexpr std::array<std::string_view, 3> kRecipes{"classify", "upscale", "pix2pix"};
  add_choice(app, "RECIPE", kRecipes, job.recipe, "classify, upscale or pix2pix");
  app.get_option("RECIPE")->required();
  app.add_option("DATA", job.data, "A folder of pictures")->required()->type_name("");
  app.add_option("OUT.onnx", job.output, "The result; a generator may be a .pict file")
      ->required()
      ->type_name("");
  add_device_options(app, train.engine);
  add_table_options(app, train.engine, is_precision);
  add_count(app, "--steps", job.steps, kMost, "Steps in all");
  add_count(app, "--batch", job.batch, kMost, "Samples in a step");
  add_count(app, "--side", job.side, kMost, "Of the pictures that the network is given");
  add_count(app, "--width", job.width, kMost, "Channels of a new network's first layer");
  add_positive(app, "--rate", "F", "Of learning", [&job](double rate) { job.rate = rate; });
  app.add_option("--seed", job.seed, "For the first weights and the samples")->type_name("N");
  add_count(app, "--checkpoint-every", job.checkpoint_steps, kMost, "Steps (default: half a minute's)");
  add_count(app, "--scale", job.scale, kMost, "upscale: the factor (default: 2)");
  add_pair_options(app, job);
  app.add_option("--from", train.engine.model, "Fine-tune this model, which the next options describe")
      ->type_name("MODEL");
  const auto describes_model = [](const OptionInfo& option) { return option.group == OptionGroup::Values; };
  for (CLI::Option* option : add_table_options(app, train.engine, describes_model)) option->needs("--from");
}

void add_options(CLI::App& app, SceneCommand& scene) {
  add_choice(app, "SCENE", SceneFlags::kNames, scene.scene.kind.emplace(),
             "dendrite, crowd, voxels, points or trails");
  app.get_option("SCENE")->required();
  app.add_option("OUTPUT", scene.output, "A mesh (.glb, .gltf, .obj, .ply), a picture, a video, or - for Y4M")
      ->required()
      ->type_name("");
  add_device_options(app, scene.engine);
  add_table_options(app, scene.engine, is_precision);
  add_count(app, "--frames", scene.frame_count, 1'000'000,
            "At 30 a second; a mesh or a picture is the last (default: 240)");
  add_fraction(app, "--turns", scene.turns, 1000,
               "How far round the camera goes (default: 0.25 for a video)");
  add_scene_options(app, scene.scene);
  add_encoding_options(app, scene.video);
  app.add_option("--effect", scene.engine.model,
                 "Post-process with this model, which the next options are for")
      ->type_name("MODEL");
  for (CLI::Option* option : add_table_options(app, scene.engine, std::not_fn(is_precision)))
    option->needs("--effect");
  app.get_option("--every")->needs("--effect");
}

void complete(const CLI::App& app, const SceneCommand& scene) {
  refuse_other_scenes_options(app, scene.scene);
}

/// `command` collects the options, and is copied to `chosen` if it is the one that the user named.
template <class Kind>
void add_command(CLI::App& app, const std::string& name, const std::string& help,
                 std::optional<Command>& chosen) {
  const auto command = std::make_shared<Kind>();
  CLI::App& options = *app.add_subcommand(name, help);
  if (!std::is_same_v<Kind, TrainCommand> && !std::is_same_v<Kind, SceneCommand>)
    add_model(options, command->engine);
  add_options(options, *command);
  options.callback([command, &options, &chosen] {
    if constexpr (requires { command->scene; }) complete(options, *command);
    command->engine.options.check();
    chosen = *command;
  });
}

}  // namespace

std::optional<Command> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Runs image-to-image ONNX networks on the CPU or an NVIDIA GPU.", "impasto");
  app.set_version_flag("--version", "impasto " IMPASTO_VERSION);
  app.require_subcommand(0, 1);
  std::optional<Command> chosen;
  add_command<RunCommand>(app, "run", "Run a model on a picture, a folder or a video", chosen);
  add_command<ViewCommand>(app, "view", "Show a model live, in a window", chosen);
  add_command<InfoCommand>(app, "info", "Describe a model", chosen);
  add_command<EvalCommand>(app, "eval", "Run a model on raw tensors", chosen);
  add_command<BenchCommand>(app, "bench", "Time a model", chosen);
  add_command<ConvertCommand>(app, "convert", "Store picture options in a model", chosen);
  add_command<TrainCommand>(app, "train", "Train a model on a folder of pictures", chosen);
  add_command<SceneCommand>(app, "scene", "Make a procedural scene: a mesh, a picture or a video", chosen);
  app.add_subcommand("devices", "List the devices, with the reason for any that cannot be used")
      ->callback([&chosen] { chosen = DevicesCommand(); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    const auto named = app.get_subcommands();
    throw Error(fmt::format("{}; see impasto {}--help", error.what(),
                            named.empty() ? "" : named[0]->get_name() + " "));
  }
  if (!chosen)
    throw Error(
        "name a command: run, view, info, eval, bench, convert, train, scene or devices; see impasto --help");
  return chosen;
}

}  // namespace impasto::cli
