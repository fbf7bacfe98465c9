// `impasto run` on a video.
#include <fmt/format.h>

#include <cstdlib>

#include "platform/console.h"
#include "progress.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {

void run_video(const RunContext& context) {
  // Notes are held back for this long, so that an early failure prints nothing but its error.
  constexpr double kQuietSeconds = 3;
  const RunCommand& command = context.command;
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
      bar.emplace("frames");
      catch_interruptions();
    }
    if (bar->seconds() > kQuietSeconds) log_notes(progress);
    bar->show(progress.frames, progress.fraction);
    return interruption() == 0;
  };
  VideoOptions video = command.video;
  video.frames = command.still_frames;
  video.threads = command.engine.threads;
  video.effects = context.options.effects;
  video.budget = command.engine.budget;
  video.final_mix = command.engine.final_mix;
  const VideoProgress done = run_on_video(context.model, context.device, command.input, command.output, video,
                                          context.options.frames, context.options.session, observe);
  log_notes(done);
  bar->clear();
  const std::string name = done.file == "-" ? "standard output" : done.file.string();
  if (interruption() != 0 || done.is_cut_off) {
    log_message(fmt::format("{}: {} is playable, and holds the first {} frames",
                            interruption() != 0 ? "interrupted" : "incomplete", name, done.frames));
    throw Exit{interruption() != 0 ? 128 + interruption() : EXIT_FAILURE};
  }
  log_message(fmt::format("wrote {}: {} frames, {} to {} on {}, {}, {:.1f} a second", name, done.frames,
                          to_string(done.input_size), to_string(done.result_size),
                          context.device.description(), name_of(done.precision),
                          static_cast<double>(done.frames) / bar->seconds()));
}

}  // namespace impasto::cli
