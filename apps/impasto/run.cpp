// `impasto run`: dispatches on the kind of input (picture, folder or video), and handles single pictures.
#include "run.h"

#include <fmt/format.h>

#include <algorithm>

#include "device.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "text.h"

namespace impasto::cli {
namespace {

namespace fs = std::filesystem;

enum class InputKind : std::uint8_t { Picture, Folder, Video };

/// Returns whether a picture's result is a still from a video. FFmpeg would open many picture formats too,
/// but drop their profiles, so only what is plainly a video goes to it.
bool takes_still(const RunCommand& command) {
  const fs::path& input = command.input;
  if (has_picture_ending(input)) return false;
  if (input == "-" || is_pipe(input)) return true;
  if (std::error_code missing; !fs::is_regular_file(input, missing)) return fs::exists(input, missing);
  return command.video.start > 0 || (has_video_ending(input) && !picture_ending_for(input));
}

InputKind kind_of(const RunCommand& command) {
  if (std::error_code missing; fs::is_directory(command.input, missing)) return InputKind::Folder;
  if (is_sequence(command.input)) return InputKind::Video;
  if (has_picture_ending(command.output) && !is_sequence(command.output))
    return takes_still(command) ? InputKind::Video : InputKind::Picture;
  if (!has_picture_ending(command.input) || command.still_frames > 0) return InputKind::Video;
  if (lower_case(command.output.extension().string()) == ".apng") return InputKind::Picture;
  return read_whole_picture(command.input).animation.later_frames.empty() ? InputKind::Picture
                                                                          : InputKind::Video;
}

void check_options_for_kind(const RunCommand& command, InputKind kind) {
  if (kind != InputKind::Folder && (!command.format.empty() || command.skip_done))
    throw Error("--format and --skip-done are for folders");
  if (kind == InputKind::Picture) refuse_video_options(command);
  if (kind == InputKind::Picture && command.resumes) throw Error("--resume is for videos and folders");
  if (kind == InputKind::Video && command.still_frames > 0 &&
      (!has_picture_ending(command.input) || is_sequence(command.input)))
    throw Error("--frames is for pictures; --end shortens a video");
}

ProtectedFiles files_read_by(const RunCommand& command, const Options& options) {
  ProtectedFiles inputs;
  // A file that the shell has redirected to standard input is an input too.
  inputs.add(command.input == "-" ? standard_input_path() : picture_file_of(command.input));
  inputs.add_model(command.engine.model);
  inputs.add_sources(options);
  return inputs;
}

/// Runs one frame of a picture, and counts its slices if there is a `budget`.
Tensor run_pixels(Effect& effect, const Tensor& pixels, std::optional<double> budget, std::int64_t& slices) {
  const Texture frame = picture_texture(pixels);
  const Texture wanted = effect.result_for(frame);
  Tensor result(wanted.format.type, wanted.format.planes(wanted.size)[0]);
  if (!budget) {
    effect.run(frame, picture_texture(result));
    return result;
  }
  effect.start(frame, picture_texture(result));
  for (++slices; !effect.advance(*budget);) ++slices;
  effect.finish().wait();
  return result;
}

bool is_one_colour(const Tensor& frame) {
  const std::span<const std::byte> bytes = frame.bytes();
  const std::size_t pixel = frame.shape()[2] * size_of(frame.type());
  return std::ranges::equal(bytes.subspan(pixel), bytes.first(bytes.size() - pixel));
}

void run_single_picture(const RunContext& context) {
  const RunCommand& command = context.command;
  Effect effect = make_effect(context);
  const Picture picture = read_whole_picture(command.input);
  std::vector<std::string> notes;
  const Picture result = run_picture(context, effect, picture, notes);
  const std::vector<std::string> warnings =
      write_result(command.input, command.output, result, command.video.quality);

  // The notes are logged only now, so that a failure prints nothing but its error.
  std::ranges::for_each(notes, log_message);
  std::ranges::for_each(warnings, log_message);
  const PlanInfo& plan =
      effect.prepare(picture_texture(picture.pixels), picture_texture(result.pixels)).network;
  log_message(fmt::format(
      "wrote {}: {} to {} on {}, {}{}", command.output.string(), to_string(Texture::of(picture.pixels).size),
      to_string(Texture::of(result.pixels).size), context.device.description(), name_of(plan.precision),
      plan.tiles > 1 ? fmt::format(", in {} tiles", plan.tiles) : ""));
}

}  // namespace

fs::path partial_name(const fs::path& output) {
  for (int number = 1;; ++number) {
    fs::path name = output;
    name.replace_extension(fmt::format(".partial{}{}", number > 1 ? fmt::format("-{}", number) : "",
                                       output.extension().string()));
    if (std::error_code missing; !fs::exists(fs::symlink_status(name, missing))) return name;
  }
}

void refuse_video_options(const RunCommand& command) {
  const VideoOptions& video = command.video;
  if (!video.codec.empty() || !video.codec_options.empty() || video.start > 0 || video.end || video.matrix)
    throw Error("--codec, --codec-option, --start, --end and --matrix are for videos");
  if (!video.pixel_format.empty() || video.deinterlace != Deinterlacing::Auto || !video.decodes_on_gpu)
    throw Error("--pixel-format, --deinterlace and --no-gpu-decoding are for videos");
  if (video.every > 1 || command.engine.final_mix)
    throw Error("--every and a --mix that moves are for videos");
  if (video.fps || video.input_fps) throw Error("--fps and --input-fps are for videos");
}

std::vector<std::string> write_result(const fs::path& input, const fs::path& output, const Picture& result,
                                      std::optional<int> quality) {
  if (!result.is_cut_off) return write_picture(output, result, quality);
  const fs::path partial = partial_name(output);
  write_picture(partial, result, quality);
  throw Error(fmt::format("{} is cut off; wrote what it has to {}", input.string(), partial.string()));
}

std::string to_string(Size size) { return fmt::format("{}x{}", size.width, size.height); }

Effect make_effect(const RunContext& context) {
  return {context.model, Queue(context.device), context.options.effects, context.options.frames,
          context.options.session};
}

Picture run_picture(const RunContext& context, Effect& effect, Picture picture,
                    std::vector<std::string>& notes) {
  const Tensor frame = picture.pixels;
  const std::optional<double> budget = context.command.engine.budget;
  EffectSettings settings = context.options.effects.settings;
  std::int64_t slices = 0;
  const auto run_frame = [&](const Tensor& pixels, double seconds) {
    settings.seconds = seconds;
    effect.set(settings);
    return run_pixels(effect, pixels, budget, slices);
  };
  effect.reset();
  for (int index = 0; index < std::max(context.command.still_frames, 1); ++index)
    picture.pixels = run_frame(frame, static_cast<double>(index) / VideoOptions::kStillRate);
  Animation& animation = picture.animation;
  for (std::size_t index = 0; index < animation.later_frames.size(); ++index) {
    // A multi-frame model would delay each result, so each frame is run on its own.
    if (effect.frame_count() > 1) effect.reset();
    const auto [numerator, denominator] = animation.delays[index];
    animation.later_frames[index] = run_frame(
        animation.later_frames[index], settings.seconds + static_cast<double>(numerator) / denominator);
  }
  if (budget && !fs::is_directory(context.command.input))
    notes.push_back(fmt::format("ran in {} slices", slices));
  const EffectOptions& effects = context.options.effects;
  if ((effects.feedback || effects.smooths) && context.command.still_frames < 2 &&
      animation.later_frames.empty())
    notes.emplace_back(effects.feedback ? "feedback shows from the second frame on (--frames changes that)"
                                        : "smoothing changes nothing in a still picture");
  for (const Note& note : effect.notes()) notes.push_back(context.options.explain(note));
  if (effect.frame_count() > 1)
    notes.push_back(
        fmt::format("the model takes {} frames, and got the picture as each", effect.frame_count()));
  // The metadata describes each half of a comparison, so that its pixels keep their shape.
  if (context.options.frames.compare) picture.original_width *= 2;
  if (is_one_colour(picture.pixels) && !is_one_colour(frame))
    notes.emplace_back(
        "the result is all one colour: the model found nothing, or it takes or gives another range");
  return picture;
}

void execute(const RunCommand& command) {
  const EngineOptions& engine = command.engine;
  const Model model = load_model(engine.model);
  const InputKind kind = kind_of(command);
  check_options_for_kind(command, kind);
  const Options options = options_for(engine, model.info());
  ProtectedFiles inputs = files_read_by(command, options);
  inputs.check(command.output);
  if (kind == InputKind::Picture) check_picture_output(command.output, command.video.quality);
  const RunContext context{command, options.styled(model), open_device(engine), options, inputs};
  std::array{run_single_picture, run_folder, run_video}[static_cast<int>(kind)](context);
}

}  // namespace impasto::cli
