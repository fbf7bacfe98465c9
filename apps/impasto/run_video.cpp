#include <fmt/format.h>

#include <cstdlib>

#include "platform/console.h"
#include "progress.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {

void run_video(const Run& run) {
  // Notes wait this long, so that an early failure is the only line.
  constexpr double kQuietSeconds = 3;
  const RunCommand& command = run.command;
  std::optional<ProgressBar> bar;
  std::size_t told = 0;
  const auto tell_notes = [&](const VideoProgress& progress) {
    for (; told < progress.notes.size(); ++told) {
      bar->clear();
      tell(run.options.explain(progress.notes[told]));
    }
  };
  const auto observe = [&](const VideoProgress& progress) {
    if (!bar) {
      bar.emplace("frames");
      catch_interruptions();
    }
    if (bar->seconds() > kQuietSeconds) tell_notes(progress);
    bar->show(progress.frames, progress.fraction);
    return interruption() == 0;
  };
  VideoOptions video = command.video;
  video.frames = command.still_frames;
  video.threads = command.engine.threads;
  video.effects = run.options.effects;
  video.budget = command.engine.budget;
  video.final_mix = command.engine.final_mix;
  const VideoProgress done = run_on_video(run.model, run.device, command.input, command.output, video,
                                          run.options.frames, run.options.session, observe);
  tell_notes(done);
  bar->clear();
  const std::string name = done.file == "-" ? "standard output" : done.file.string();
  if (interruption() != 0 || done.is_cut_off) {
    tell(fmt::format("{}: {} is playable, and holds the first {} frames",
                     interruption() != 0 ? "interrupted" : "incomplete", name, done.frames));
    throw Exit{interruption() != 0 ? 128 + interruption() : EXIT_FAILURE};
  }
  tell(fmt::format("wrote {}: {} frames, {} to {} on {}, {}, {:.1f} a second", name, done.frames,
                   to_string(done.input_size), to_string(done.result_size), run.device.description(),
                   name_of(done.precision), static_cast<double>(done.frames) / bar->seconds()));
}

}  // namespace impasto::cli
