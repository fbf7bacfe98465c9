#include "media/video/worker.h"

#include <utility>

#include "media/video/letterbox.h"

namespace impasto::video {

Worker::Worker(const ChainPart& part, RunnerContext& context) : context_(&context), runner_(part, context) {
  if (context.video.every > 1) interpolator_.emplace(runner_.queue());
}

void Worker::process(Job job, PipelineState& state) {
  const bool is_end = job.window.empty();
  if (!is_end) pending_.push_back(std::move(job));
  if (pending_.empty() || (has_started_ && !is_end && std::ssize(pending_) < context_->video.every)) return;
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
      results.push_back(centre_of(pending_[i - 1].window).with_pixels_of(state.sink.allocate_frame()));
      interpolator_
          ->draw(static_cast<double>(i) / static_cast<double>(pending_.size()), results.back().texture)
          .wait();
    }
  }
  results.push_back(key);
  for (std::size_t i = 0; i < results.size(); ++i) pending_[i].result.set_value(results[i]);
}

void Worker::draw(const Frame& frame, const Texture& canvas, const PipelineState& state) {
  if (!converter_) converter_.emplace(conversion_part(), *context_);
  converter_->run({frame}, canvas, state.clock);
}

Frame Worker::run_model(const FrameWindow& window, PipelineState& state) {
  const Frame& centre = centre_of(window);
  Frame result = centre.with_pixels_of(state.sink.allocate_frame());
  Texture picture = letterbox(result.texture, display_aspect(centre) / state.display_aspect);
  if (picture.size != result.texture.size) {
    context_->notes.add("the video changes its shape on the way, so some frames have black bars");
    const Tensor black(DataType::UInt8, {1, 1, 3});
    draw({Texture::of(black)}, result.texture, state);
  }
  if (centre.original) {
    const auto [left, right] = halves(picture);
    draw(*centre.original, left, state);
    picture = right;
  }
  const bool has_state = effect().has_state();
  if (has_state && !state.resumed_state.empty()) {
    effect().prepare(centre.texture, picture);
    effect().load_state(std::exchange(state.resumed_state, {}));
  }
  runner_.run(window, picture, state.clock);
  if (!has_state || state.wants_state.exchange(false)) result.state = effect().save_state();
  return result;
}

}  // namespace impasto::video
