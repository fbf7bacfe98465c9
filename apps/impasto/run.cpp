// `impasto run`: tells pictures, folders and videos apart, and runs a picture.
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

enum class Kind : std::uint8_t { Picture, Folder, Video };

Kind kind_of(const RunCommand& command) {
  if (std::error_code missing; fs::is_directory(command.input, missing)) return Kind::Folder;
  if (has_picture_ending(command.output)) return Kind::Picture;
  if (!has_picture_ending(command.input) || command.still_frames > 0) return Kind::Video;
  if (lower_case(command.output.extension().string()) == ".apng") return Kind::Picture;
  return read_whole_picture(command.input).animation.later_frames.empty() ? Kind::Picture : Kind::Video;
}

void refuse_other_kinds_options(const RunCommand& command, Kind kind) {
  const VideoOptions& video = command.video;
  if (kind != Kind::Folder && (!command.format.empty() || command.skip_done))
    throw Error("--format and --skip-done are for folders");
  if (kind != Kind::Video &&
      (!video.codec.empty() || !video.codec_options.empty() || video.start > 0 || video.end || video.matrix))
    throw Error("--codec, --codec-option, --start, --end and --matrix are for videos");
  if (kind != Kind::Video && (!video.pixel_format.empty() || video.deinterlace != Deinterlacing::Auto))
    throw Error("--pixel-format and --deinterlace are for videos");
  if (kind != Kind::Video && (video.every > 1 || command.engine.final_mix))
    throw Error("--every and a --mix that moves are for videos");
  if (kind == Kind::Video && command.still_frames > 0 && !has_picture_ending(command.input))
    throw Error("--frames is for pictures; --end shortens a video");
}

ProtectedFiles files_read_by(const RunCommand& command, const Options& options) {
  ProtectedFiles inputs;
  // A file that the shell has redirected to standard input is an input too.
  inputs.add(command.input == "-" ? standard_input_path() : std::filesystem::path(command.input));
  inputs.add_model(command.engine.model);
  inputs.add_sources(options);
  return inputs;
}

Tensor run_in_slices(Effect& effect, const Tensor& frame, double budget, std::int64_t& slices) {
  const TensorInfo& info = effect.prepare(frame).result;
  Tensor result(info.type, info.shape);
  effect.start(Texture::of(frame), Texture::of(result));
  for (++slices; !effect.advance(budget);) ++slices;
  effect.finish().wait();
  return result;
}

bool is_one_colour(const Tensor& frame) {
  const std::span<const std::byte> bytes = frame.bytes();
  const std::size_t pixel = frame.shape()[2] * size_of(frame.type());
  return std::ranges::equal(bytes.subspan(pixel), bytes.first(bytes.size() - pixel));
}

/// The first free name beside `output`. A part of a picture so neither replaces a whole one nor passes for
/// one.
fs::path partial_name(const fs::path& output) {
  for (int number = 1;; ++number) {
    fs::path name = output;
    name.replace_extension(fmt::format(".partial{}{}", number > 1 ? fmt::format("-{}", number) : "",
                                       output.extension().string()));
    if (std::error_code missing; !fs::exists(fs::symlink_status(name, missing))) return name;
  }
}

void run_single_picture(const Run& run) {
  const RunCommand& command = run.command;
  Effect session = make_effect(run);
  const Picture picture = read_whole_picture(command.input);
  std::vector<std::string> remarks;
  const Picture result = run_picture(run, session, picture, remarks);
  const std::vector<std::string> losses =
      write_result(command.input, command.output, result, command.video.quality);

  // The notes wait until here, so that a failure is the only line.
  std::ranges::for_each(remarks, tell);
  std::ranges::for_each(losses, tell);
  const PlanInfo& plan = session.prepare(picture.pixels).network;
  tell(fmt::format("wrote {}: {} to {} on {}, {}{}", command.output.string(),
                   to_string(Texture::of(picture.pixels).size), to_string(Texture::of(result.pixels).size),
                   run.device.description(), name_of(plan.precision),
                   plan.tiles > 1 ? fmt::format(", in {} tiles", plan.tiles) : ""));
}

}  // namespace

std::vector<std::string> write_result(const fs::path& input, const fs::path& output, const Picture& result,
                                      std::optional<int> quality) {
  if (!result.is_cut_off) return write_picture(output, result, quality);
  const fs::path partial = partial_name(output);
  write_picture(partial, result, quality);
  throw Error(fmt::format("{} is cut off; wrote what it has to {}", input.string(), partial.string()));
}

std::string to_string(Size size) { return fmt::format("{}x{}", size.width, size.height); }

Effect make_effect(const Run& run) {
  return {run.model, Queue(run.device), run.options.effects, run.options.frames, run.options.session};
}

Picture run_picture(const Run& run, Effect& session, Picture picture, std::vector<std::string>& remarks) {
  const Tensor frame = picture.pixels;
  const std::optional<double> budget = run.command.engine.budget;
  EffectSettings settings = run.options.effects.settings;
  std::int64_t slices = 0;
  const auto run_frame = [&](const Tensor& pixels, double seconds) {
    settings.seconds = seconds;
    session.set(settings);
    return budget ? run_in_slices(session, pixels, *budget, slices) : session.run(pixels);
  };
  session.reset();
  for (int index = 0; index < std::max(run.command.still_frames, 1); ++index)
    picture.pixels = run_frame(frame, static_cast<double>(index) / VideoOptions::kStillRate);
  Animation& animation = picture.animation;
  for (std::size_t index = 0; index < animation.later_frames.size(); ++index) {
    // A model that takes several frames at once would give each result late.
    if (session.frame_count() > 1) session.reset();
    const auto [numerator, denominator] = animation.delays[index];
    animation.later_frames[index] = run_frame(
        animation.later_frames[index], settings.seconds + static_cast<double>(numerator) / denominator);
  }
  if (budget && !fs::is_directory(run.command.input))
    remarks.push_back(fmt::format("ran in {} slices", slices));
  if (run.options.effects.feedback && run.command.still_frames < 2 && animation.later_frames.empty())
    remarks.emplace_back("feedback shows from the second frame on (--frames changes that)");
  for (const Note& note : session.prepare(frame).notes) remarks.push_back(run.options.explain(note));
  if (session.frame_count() > 1)
    remarks.push_back(
        fmt::format("the model takes {} frames, and got the picture as each", session.frame_count()));
  if (is_one_colour(picture.pixels) && !is_one_colour(frame))
    remarks.emplace_back(
        "the result is all one colour: the model found nothing, or it takes or gives another range");
  return picture;
}

void execute(const RunCommand& command) {
  const EngineOptions& engine = command.engine;
  const Model model = load_model(engine.model);
  const Kind kind = kind_of(command);
  refuse_other_kinds_options(command, kind);
  const Options options = options_for(engine, model.info());
  ProtectedFiles inputs = files_read_by(command, options);
  inputs.check(command.output);
  if (kind == Kind::Picture) check_picture_output(command.output);
  const Run run{command, options.styled(model), open_device(engine), options, inputs};
  std::array{run_single_picture, run_folder, run_video}[static_cast<int>(kind)](run);
}

}  // namespace impasto::cli
