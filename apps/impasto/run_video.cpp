// `impasto run` on a video.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "impasto/side_files.h"
#include "platform/console.h"
#include "progress.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {
namespace {

namespace fs = std::filesystem;

JobIdentity identity_of(const RunContext& context) {
  JobIdentity job{context.command.settings};
  const auto add_model = [&](const fs::path& file) {
    if (std::error_code missing; !fs::is_regular_file(file, missing)) return false;
    job.files.push_back(file);
    std::ranges::copy(side_files_of_model(file), std::back_inserter(job.files));
    return true;
  };
  const std::string& model = context.command.engine.model;
  job.settings["the model"] = add_model(model) ? "" : model + " " IMPASTO_VERSION;
  for (const auto& [file, is_model] : context.options.sources()) {
    if (is_model) add_model(file);
    if (!is_model) job.files.push_back(picture_file_of(file));
  }
  return job;
}

VideoOptions video_options(const RunContext& context) {
  const RunCommand& command = context.command;
  VideoOptions video = command.video;
  video.frames = command.still_frames;
  video.threads = command.engine.threads;
  video.effects = context.options.effects;
  video.budget = command.engine.budget;
  video.final_mix = command.engine.final_mix;
  if (command.resumes) video.resume = identity_of(context);
  return video;
}

}  // namespace

bool run_one_video(const RunContext& context, const fs::path& input, const fs::path& output,
                   bool is_in_folder) {
  // Notes are held back for this long, so that an early failure prints nothing but its error.
  constexpr double kQuietSeconds = 3;
  std::optional<ProgressBar> bar;
  std::size_t logged = 0;
  const auto log_notes = [&](const VideoProgress& progress) {
    for (; logged < progress.notes.size(); ++logged) {
      bar->clear();
      log_message(context.options.explain(progress.notes[logged]));
    }
  };
  const auto observe = [&](const VideoProgress& progress) {
    if (!bar) {
      if (progress.resumed_frames > 0)
        log_message(fmt::format("resuming {} after {} frames", output.string(), progress.resumed_frames));
      bar.emplace("frames", progress.resumed_frames);
      catch_interruptions();
    }
    if (bar->seconds() > kQuietSeconds) log_notes(progress);
    bar->show(progress.frames, progress.fraction);
    return interruption() == 0;
  };
  VideoProgress done = run_on_video(context.model, context.device, input, output, video_options(context),
                                    context.options.frames, context.options.session, observe);
  log_notes(done);
  bar->clear();
  if (done.file.empty()) {
    log_message(fmt::format("interrupted after {} frames of {}; the same command goes on from there",
                            done.frames, output.string()));
    return false;
  }
  const bool is_complete = !done.is_cut_off && !done.was_stopped;
  if (!is_complete && is_in_folder && done.file == output) {
    done.file = partial_name(output);
    if (!replace_file(output, done.file))
      throw Error(fmt::format("cannot rename the incomplete {}: {}", output.string(), last_system_error()));
  }
  const std::string name = done.file == "-" ? "standard output" : done.file.string();
  if (!is_complete) {
    log_message(fmt::format("{}: {} {} the first {} frames",
                            interruption() != 0 ? "interrupted" : "incomplete", name,
                            is_sequence(output) ? "holds" : "is playable, and holds", done.frames));
    return false;
  }
  const std::string sizes = fmt::format(
      "{} to {} on {}, {}{}", to_string(done.input_size), to_string(done.result_size),
      context.device.description(), name_of(done.precision), done.is_decoded_on_gpu ? ", decoded there" : "");
  log_message(has_picture_ending(output) && !is_sequence(output)
                  ? fmt::format("wrote {}: {}", name, sizes)
                  : fmt::format("wrote {}: {} frames, {}, {:.1f} a second", name, done.frames, sizes,
                                static_cast<double>(done.frames - done.resumed_frames) / bar->seconds()));
  return true;
}

void run_video(const RunContext& context) {
  if (!run_one_video(context, context.command.input, context.command.output, /*is_in_folder=*/false))
    throw Exit{interruption() != 0 ? 128 + interruption() : EXIT_FAILURE};
}

}  // namespace impasto::cli
