// Defines the subcommands and their options with CLI11.
#include "commands.h"
#include "option_kinds.h"
#include "scene_options.h"
#include "table_options.h"

namespace impasto::cli {
namespace {

constexpr int kMaxThreads = 1024;

bool is_any(const OptionInfo& /*option*/) { return true; }
/// Beside a scene, `--size` is the scene's.
bool is_for_scenes(const OptionInfo& option) { return option.name != "size"; }
bool is_precision(const OptionInfo& option) { return option.name == "precision"; }
bool is_for_tensors(const OptionInfo& option) { return option.group == OptionGroup::Session; }
bool is_for_sample_inputs(const OptionInfo& option) { return is_for_tensors(option) || option.name == "set"; }

void add_device_options(CLI::App& app, EngineOptions& engine) {
  app.add_option("--device", engine.device,
                 "The device, by a name that `impasto devices` lists. The default is auto: the first usable "
                 "GPU, or else the CPU.")
      ->type_name("NAME");
  add_count(app, "--threads", engine.threads, kMaxThreads,
            "The number of CPU threads. The default is one for each core.");
}

void add_model(CLI::App& app, EngineOptions& engine) {
  app.add_option("MODEL", engine.model,
                 "The model: an ONNX, .pth, .safetensors or .pict file, or one of the bundled flowers, "
                 "glass, paint, upscale2x and woodcut.")
      ->required()
      ->type_name("");
  add_device_options(app, engine);
}

void add_budget(CLI::App& app, EngineOptions& engine) {
  add_positive(app, "--budget", "MS", "Runs each frame in slices of this many milliseconds.",
               [&engine](double budget) { engine.budget = budget; });
}

void add_encoding_options(CLI::App& app, VideoOptions& video) {
  add_parsed_option(app, "--quality", "N",
                    "The encoding quality, from 0 to 100. The default is 95 for JPEG, 90 for AVIF, lossless "
                    "for WebP, and 67 for video.",
                    "a whole number from 0 to 100", [&video](const std::string& text) {
                      const auto numbers = parse_numbers(text);
                      if (!numbers || numbers->size() != 1 || !is_count(numbers->front() + 1, 101))
                        return false;
                      video.quality = static_cast<int>(numbers->front());
                      return true;
                    });
  app.add_option("--codec", video.codec,
                 "The FFmpeg encoder, such as libx265 or ffv1. By default one is chosen that suits the "
                 "container and preserves the pixel format.")
      ->type_name("NAME");
  app.add_option("--pixel-format", video.pixel_format,
                 "The output video's pixel format, by FFmpeg's name, such as yuv420p10le. The default is the "
                 "one closest to the input's.")
      ->type_name("NAME");
  const auto store_options = [&video](const std::vector<std::string>& options) {
    for (const std::string& option : options) {
      const std::size_t sign = option.find('=');
      if (sign == std::string::npos)
        throw Error(fmt::format("--codec-option takes NAME=VALUE, not '{}'", option));
      video.codec_options[option.substr(0, sign)] = option.substr(sign + 1);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--codec-option", store_options,
         "Passes an option to the encoder, such as preset=slow. It may be repeated.")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_count(
      app, "--every", video.every, 16,
      "Runs the model on every Nth frame of a video, and interpolates the frames between. The default is 1.");
}

/// Parses a positive number, or a fraction such as 60000/1001.
std::optional<double> parse_rate(const std::string& text) {
  const std::size_t slash = text.find('/');
  const auto frames = parse_numbers(text.substr(0, slash));
  const auto seconds = slash == std::string::npos ? std::vector{1.0} : parse_numbers(text.substr(slash + 1));
  if (!frames || !seconds || frames->size() != 1 || seconds->size() != 1 ||
      !(frames->front() > 0 && seconds->front() > 0))
    return std::nullopt;
  return frames->front() / seconds->front();
}

void add_rate_options(CLI::App& app, VideoOptions& video) {
  add_parsed_option(
      app, "--fps", "N",
      "The result's frame rate, or a factor such as 2x. An interpolating model makes the new frames.",
      "a rate such as 60 or 60000/1001, or a factor such as 2x", [&video](const std::string& text) {
        const bool is_factor = lower_case(text).ends_with('x');
        const std::optional<double> rate = parse_rate(text.substr(0, text.size() - (is_factor ? 1 : 0)));
        video.fps = {rate.value_or(0), is_factor};
        return rate.has_value();
      });
  add_parsed_option(
      app, "--input-fps", "N", "The frame rate of numbered pictures, or of a still. The default is 25.",
      "a rate such as 24 or 24000/1001",
      [&video](const std::string& text) { return (video.input_fps = parse_rate(text)).has_value(); });
}

void add_video_options(CLI::App& app, VideoOptions& video) {
  add_encoding_options(app, video);
  add_rate_options(app, video);
  add_time(app, "--start", "The start time in the video, as seconds, M:S or H:M:S. The default is 0.",
           [&video](double time) { video.start = time; });
  add_time(app, "--end",
           "The end time in the video, as seconds, M:S or H:M:S. The default is the video's end.",
           [&video](double time) { video.end = time; });
  add_choice(app, "--deinterlace", std::to_array<std::string_view>({"auto", "on", "off"}), video.deinterlace,
             "Whether each field becomes a frame: auto, on or off. The default is auto, which deinterlaces "
             "the frames that are flagged as interlaced.");
  app.add_flag_callback(
      "--no-gpu-decoding", [&video] { video.decodes_on_gpu = false; },
      "Decodes the video in software, which reports and conceals damage better.");
  add_parsed_option(
      app, "--matrix", "NAME",
      "The input video's YUV matrix: 601, 709 or 2020. The default is the tagged one, or else 601 up to "
      "1024x576 and 709 above.",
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
  app.add_option("OUT.onnx", convert.output, "The model file to write, with these options in its metadata.")
      ->required()
      ->type_name("");
  add_table_options(app, convert.engine, [](const OptionInfo& option) { return option.is_stored; });
}

void add_options(CLI::App& app, RunCommand& run) {
  app.add_option("INPUT", run.input,
                 "The input: a picture, a folder, a video, numbered pictures such as f_%05d.png, or - for a "
                 "video on standard input.")
      ->required()
      ->type_name("");
  app.add_option("OUTPUT", run.output,
                 "The output: a picture, a folder, a video, numbered pictures, or - for Y4M on standard "
                 "output. A file's extension selects its format.")
      ->required()
      ->type_name("");
  add_table_options(app, run.engine, is_any);
  add_budget(app, run.engine);
  app.add_option("--format", run.format,
                 "The format of a folder's pictures, such as png, or of its videos, such as mkv. The default "
                 "is each file's own, or png if the model adds alpha.")
      ->type_name("ENDING");
  app.add_flag("--skip-done", run.skip_done, "Skips the files of a folder whose results already exist.");
  app.add_flag("--resume", run.resumes,
               "Goes on with an unfinished video or folder, or starts it so that it can be resumed.");
  add_count(app, "--frames", run.still_frames, 1'000'000,
            "Runs the model on a still picture for this many frames, as feedback needs. The default is 1.");
  add_video_options(app, run.video);
}

void finalize(const CLI::App& app, RunCommand& run) {
  // These name files, whose content counts instead, or change only how the result is computed.
  constexpr std::string_view kFree[] = {"MODEL",    "INPUT",       "OUTPUT",    "--budget",
                                        "--device", "--format",    "--memory",  "--no-gpu-decoding",
                                        "--resume", "--skip-done", "--threads", "--tile"};
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0 && std::ranges::count(kFree, option->get_name()) == 0)
      run.settings[option->get_name()] = fmt::format("{}", fmt::join(option->results(), "\n"));
  }
}

void add_options(CLI::App& app, ViewCommand& view) {
  app.add_option(
         "SOURCE", view.source,
         "The input: a picture, a video, the word camera, or a scene's name. The default is a sketch pad.")
      ->type_name("");
  add_table_options(app, view.engine, is_for_scenes);
  add_budget(app, view.engine);
  app.add_flag("--in-between", view.in_between,
               "Shows interpolated frames while the next result is computed.");
  app.add_flag("--full-screen", view.is_full_screen, "Fills the screen with the result alone.");
  app.add_flag("--stage", view.has_stage, "Opens a second window that shows only the result.");
  app.add_option("--osc", view.osc_port,
                 "Listens for Open Sound Control on this UDP port. 0 takes any free one.")
      ->type_name("PORT");
  app.add_option(
         "--osc-address", view.osc_address,
         "The IP address to listen on. The default is 127.0.0.1, and 0.0.0.0 admits the whole network.")
      ->type_name("ADDRESS")
      ->needs("--osc");
  app.add_option("--presets", view.presets, "The file of presets. The default is impasto-presets.json.")
      ->type_name("FILE");
  add_scene_options(app, view.scene);
}

void finalize(const CLI::App& app, ViewCommand& view) {
  // A scene's name alone shows it without a model.
  if (std::error_code missing; view.source.empty() &&
                               std::ranges::count(SceneFlags::kNames, view.engine.model) > 0 &&
                               !std::filesystem::is_regular_file(view.engine.model, missing))
    std::swap(view.source, view.engine.model);
  if (std::error_code missing; !std::filesystem::is_regular_file(view.source, missing))
    view.scene.kind = parse_enum<SceneFlags::Kind>(SceneFlags::kNames, view.source);
  check_scene_options(app, view.scene);
}

void add_options(CLI::App& app, InfoCommand& info) {
  add_size(app, info.size);
  add_table_options(app, info.engine, is_for_sample_inputs);
}

void add_options(CLI::App& app, EvalCommand& eval) {
  app.add_option("INPUTS", eval.inputs, "The input tensors, one for each input of the model.")
      ->type_name("NAME=FILE.npy");
  add_table_options(app, eval.engine, is_for_tensors);
  app.add_option("--out", eval.folder, "The folder for the outputs, which are named 0.npy, 1.npy and so on.")
      ->required()
      ->type_name("DIR");
  app.add_option("--keep", eval.layers,
                 "Also writes this intermediate tensor, after the outputs. It may be repeated.")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_options(CLI::App& app, BenchCommand& bench) {
  add_size(app, bench.size);
  add_table_options(app, bench.engine, is_for_sample_inputs);
  add_count(app, "--runs", bench.runs, 1'000'000,
            "The number of timed runs. The default is about a second's worth, from 5 to 200.");
  app.add_flag("--host", bench.host,
               "Times 8-bit frames from host memory to host memory, with the copies overlapped.");
  add_table_options(app, bench.engine, [](const OptionInfo& option) {
    return option.name == "channel" || option.name == "stacked_frames";
  });
  for (const char* flag : {"--channel", "--stacked-frames"}) app.get_option(flag)->needs("--host");
  app.add_flag("--profile", bench.profile, "Lists each fused step with its time, FLOP/s and bytes/s.");
  app.add_flag("--json", bench.json, "Prints the results as JSON.");
}

void add_pair_options(CLI::App& app, TrainingJob& job) {
  constexpr std::array<std::string_view, 4> kPairs{"auto", "side-by-side", "edges", "next-frame"};
  add_choice(
      app, "--pairs", kPairs, job.pairs,
      "How pix2pix gets its pairs: side-by-side, edges or next-frame. By default this is detected from "
      "the pictures.");
  app.add_option("--targets", job.targets,
                 "The folder with the target of each picture for pix2pix or upscale, matched by name.")
      ->type_name("DIR");
  app.add_flag("--swap", job.swaps, "Swaps the input and the target of each pix2pix pair.");
  add_positive(
      app, "--zoom", "F",
      "The number of crops for pix2pix or style that fit along a picture's shorter side. The default is 1.",
      [&job](double zoom) { job.zoom = zoom; });
  add_positive(app, "--edge-threshold", "F",
               "The contrast threshold of the edge detector for pix2pix. The default is 0.15.",
               [&job](double threshold) { job.edge_threshold = threshold; });
}

void add_style_options(CLI::App& app, TrainingJob& job) {
  app.add_option("--style", job.style, "The painting that a style imitates.")->type_name("PICTURE");
  app.add_option("--features", job.features,
                 "The classifier whose features a style's losses compare, such as VGG-16.")
      ->type_name("MODEL");
  add_fraction(app, "--style-weight", job.style_weight, 1000,
               "How much the painting counts against the photo. The default is 1.");
  add_fraction(app, "--colour-weight", job.colour_weight, 1000,
               "How much a style keeps the photo's own colours. The default is 1.");
  add_fraction(app, "--steadiness", job.steadiness, 1000,
               "How much a style is trained against flicker in video. The default is 1.");
}

void add_options(CLI::App& app, TrainCommand& train) {
  constexpr int kMaxCount = 100'000'000;
  TrainingJob& job = train.job;
  constexpr std::array<std::string_view, 4> kRecipes{"classify", "upscale", "pix2pix", "style"};
  add_choice(app, "RECIPE", kRecipes, job.recipe,
             "The training recipe: classify, upscale, pix2pix or style.");
  app.get_option("RECIPE")->required();
  app.add_option("DATA", job.data, "The folder of training pictures, or a clip.")->required()->type_name("");
  app.add_option("OUT.onnx", job.output,
                 "The model file to write. A pix2pix generator may also be a .pict file.")
      ->required()
      ->type_name("");
  add_device_options(app, train.engine);
  add_table_options(app, train.engine, is_precision);
  add_count(app, "--steps", job.steps, kMaxCount,
            "The total number of training steps. The default is 10000, or for classify 4 epochs and at least "
            "600 steps.");
  add_count(app, "--batch", job.batch, kMaxCount,
            "The batch size. The default is 64 for classify, 16 for upscale, and 4 for pix2pix and style.");
  add_count(app, "--side", job.side, kMaxCount,
            "The side of the network's input, in pixels. The default is 48 for upscale, 256 for pix2pix, 192 "
            "for style, and for classify the first picture's size, up to 64.");
  add_count(app, "--width", job.width, kMaxCount,
            "The number of channels in a new network's first layer. The default is 16, or 32 for upscale.");
  add_count(app, "--depth", job.depth, kMaxCount,
            "The number of a new upscaler's hidden layers, or of a new style's residual blocks. The defaults "
            "are 7 and 4.");
  add_positive(app, "--rate", "F",
               "The peak learning rate. The default is 0.002, 0.0005 for pix2pix or 0.003 for style, and a "
               "fifth of that with --from.",
               [&job](double rate) { job.rate = rate; });
  app.add_option(
         "--seed", job.seed,
         "The random seed of the initial weights, the shuffling and the augmentation. The default is 0.")
      ->type_name("N");
  add_count(app, "--checkpoint-every", job.checkpoint_steps, kMaxCount,
            "The number of steps between checkpoints. By default one is saved every half minute.");
  add_count(app, "--scale", job.scale, kMaxCount,
            "The scale factor of a new upscaler, where 1 makes a denoiser. The default is 2.");
  add_fraction(app, "--degradation", job.degradation, 2,
               "How strongly an upscaler's inputs are blurred, made noisy and compressed. The default is 1, "
               "and 0 only downscales them.");
  add_pair_options(app, job);
  add_style_options(app, job);
  app.add_option("--from", train.engine.model, "Fine-tunes this model, which the options below describe.")
      ->type_name("MODEL");
  const auto describes_model = [](const OptionInfo& option) { return option.group == OptionGroup::Values; };
  add_table_options(app, train.engine, describes_model);
}

void add_options(CLI::App& app, SceneCommand& scene) {
  add_choice(app, "SCENE", SceneFlags::kNames, scene.scene.kind.emplace(),
             "The scene: dendrite, crowd, voxels, points or trails.");
  app.get_option("SCENE")->required();
  app.add_option("OUTPUT", scene.output,
                 "The output: a mesh (.glb, .gltf, .obj or .ply), a picture, numbered pictures such as "
                 "f_%05d.png, a video, or - for Y4M on standard output.")
      ->required()
      ->type_name("");
  add_device_options(app, scene.engine);
  add_table_options(app, scene.engine, is_precision);
  add_count(
      app, "--frames", scene.frame_count, 1'000'000,
      "The number of frames, at 30 per second. A mesh or a picture shows the last. The default is 240.");
  add_fraction(app, "--turns", scene.turns, 1000,
               "The number of revolutions that the camera orbits. The default is 0.25 for a video, and 0 for "
               "a picture.");
  add_scene_options(app, scene.scene);
  add_encoding_options(app, scene.video);
  app.add_option("--effect", scene.engine.model,
                 "Post-processes each frame with this model, to which the options below apply.")
      ->type_name("MODEL");
  const auto is_for_effect = [](const OptionInfo& option) {
    return is_for_scenes(option) && !is_precision(option);
  };
  for (CLI::Option* option : add_table_options(app, scene.engine, is_for_effect)) option->needs("--effect");
  app.get_option("--every")->needs("--effect");
}

void finalize(const CLI::App& app, const SceneCommand& scene) { check_scene_options(app, scene.scene); }

/// Adds a subcommand. Its options are parsed into a `CommandType`, which is copied to `chosen` if the user
/// names this subcommand.
template <class CommandType>
void add_command(CLI::App& app, const std::string& name, const std::string& help,
                 std::optional<Command>& chosen) {
  const auto command = std::make_shared<CommandType>();
  CLI::App& options = *app.add_subcommand(name, help);
  if (!std::is_same_v<CommandType, TrainCommand> && !std::is_same_v<CommandType, SceneCommand>)
    add_model(options, command->engine);
  add_options(options, *command);
  options.callback([command, &options, &chosen] {
    if constexpr (requires { finalize(options, *command); }) finalize(options, *command);
    const Options& given = command->engine.options;
    given.check();
    // Only the viewer can change the mix later.
    if (!std::is_same_v<CommandType, ViewCommand> && given.is_given("blend") && !given.is_given("mix"))
      throw Error("--blend has no effect without --mix");
    chosen = *command;
  });
}

}  // namespace

std::optional<Command> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Runs image-to-image networks on the CPU or a GPU.", "impasto");
  app.allow_windows_style_options(false);  // A path may start with a slash on Windows too.
  app.set_version_flag("--version", "impasto " IMPASTO_VERSION);
  app.require_subcommand(0, 1);
  std::optional<Command> chosen;
  add_command<RunCommand>(app, "run", "Runs a model on a picture, a folder or a video.", chosen);
  add_command<ViewCommand>(app, "view", "Shows a model's results live, in a window.", chosen);
  add_command<InfoCommand>(app, "info", "Describes a model.", chosen);
  add_command<EvalCommand>(app, "eval", "Runs a model on raw tensors.", chosen);
  add_command<BenchCommand>(app, "bench", "Times a model.", chosen);
  add_command<ConvertCommand>(app, "convert", "Writes a model as ONNX, with picture options in its metadata.",
                              chosen);
  add_command<TrainCommand>(app, "train", "Trains a model on a folder of pictures.", chosen);
  add_command<SceneCommand>(app, "scene", "Generates a procedural scene, as a mesh, a picture or a video.",
                            chosen);
  app.add_subcommand("devices", "Lists the devices, with the reason for any that cannot be used.")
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
