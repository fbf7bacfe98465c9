#include "media/video/worker.h"

#include <algorithm>
#include <cmath>

#include "frames/texture.h"
#include "media/video/letterbox.h"

namespace impasto::video {
namespace {

const Frame& centre_of(const std::vector<Frame>& window) { return window[window.size() / 2]; }

Frame allocate_output_for(const Frame& frame, const Sink& sink) {
  Frame result = sink.allocate_frame();
  result.pts = frame.pts;
  result.duration = frame.duration;
  result.side_packets = frame.side_packets;
  return result;
}

FrameOptions for_video(FrameOptions options) {
  options.steady = true;
  return options;
}

EffectSettings settings_for(const Frame& frame, const PipelineState& state) {
  const VideoOptions& options = state.context.options;
  EffectSettings settings = options.effects.settings;
  settings.seconds += state.seconds_at(frame.pts);
  if (options.final_mix) {
    const double last = state.stream.duration_seconds.value() -
                        static_cast<double>(frame.duration) * state.stream.time_base.value();
    settings.mix = std::lerp(settings.mix, *options.final_mix,
                             last > 0 ? std::clamp(state.seconds_at(frame.pts) / last, 0.0, 1.0) : 0);
  }
  return settings;
}

}  // namespace

Worker::Worker(const Model& model, const Device& device, const VideoOptions& video,
               const FrameOptions& frames, const SessionOptions& session)
    : queue_(device), effect_(model, queue_, video.effects, for_video(frames), session) {
  if (video.every > 1) interpolator_.emplace(queue_);
}

void Worker::process(Job job, PipelineState& state) {
  const bool is_end = job.window.empty();
  if (!is_end) pending_.push_back(std::move(job));
  if (pending_.empty() || (has_started_ && !is_end && std::ssize(pending_) < state.context.options.every))
    return;
  has_started_ = true;
  try {
    finish_pending(state);
  } catch (...) {
    for (Job& pending : pending_) pending.result.set_exception(std::current_exception());
  }
  pending_.clear();
}

void Worker::finish_pending(PipelineState& state) {
  const Frame key = run_model(pending_.back().window, state);
  std::vector<Frame> results;
  if (interpolator_) {
    interpolator_->mark(centre_of(pending_.back().window).texture).wait();
    interpolator_->add(key.texture).wait();
    for (std::size_t i = 1; i < pending_.size(); ++i) {
      results.push_back(allocate_output_for(centre_of(pending_[i - 1].window), state.sink));
      interpolator_
          ->draw(static_cast<double>(i) / static_cast<double>(pending_.size()), results.back().texture)
          .wait();
    }
  }
  results.push_back(key);
  for (std::size_t i = 0; i < results.size(); ++i) pending_[i].result.set_value(results[i]);
}

Frame Worker::run_model(const std::vector<Frame>& window, PipelineState& state) {
  const Frame& centre = centre_of(window);
  std::vector<Texture> textures;
  textures.reserve(window.size());
  // A stream may change size or format midway. The centre frame then replaces neighbours that differ from it.
  for (const Frame& frame : window)
    textures.push_back(format_of(frame.texture) == format_of(centre.texture) ? frame.texture
                                                                             : centre.texture);
  Frame result = allocate_output_for(centre, state.sink);
  const Texture picture = letterbox(result.texture, display_aspect(centre) / state.display_aspect);
  if (picture.size != result.texture.size)
    state.context.notes.add("the video changes its shape on the way, so some frames have black bars");
  effect_.set(settings_for(centre, state));
  if (const std::optional<double> budget = state.context.options.budget) {
    effect_.start(textures, picture);
    while (!effect_.advance(*budget)) queue_.fence().wait();
    effect_.finish().wait();
  } else {
    effect_.run(textures, picture);
  }
  const FramePlan& plan = effect_.prepare(centre.texture, picture);
  for (const Note& note : plan.notes) state.context.notes.add(note.text, note.option);
  state.precision = plan.network.precision;
  return result;
}

}  // namespace impasto::video
