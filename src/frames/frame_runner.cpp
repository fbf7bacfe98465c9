#include "frames/frame_runner.h"

#include <utility>

#include "base/fail.h"

namespace impasto {

/// Takes a host buffer for a frame's statistics from the pool. It returns to the pool only when the queue has
/// dropped its copy of the tensor.
Tensor FrameRunner::readback_buffer(const TensorInfo& statistics) {
  const std::shared_ptr<Tensor> memory = readback_buffers_.take(
      element_count(statistics.shape) * sizeof(float),
      [&] { return std::make_unique<Tensor>(device().host_tensor(statistics.type, statistics.shape)); });
  return {statistics.type, statistics.shape, {memory, memory->bytes().data()}};
}

FrameRunner::Job FrameRunner::make_job(std::span<const Texture> frames, const Texture& result,
                                       bool is_launched) {
  const ModelSignature& signature = model().signature();
  const int count = signature.frame_count();
  if (frames.size() == 1 && !signature.later_frame_inputs.empty())
    fail_for_missing_picture(signature.later_frame_inputs.front());
  if (frames.size() != 1 && std::ssize(frames) != count)
    fail("the model takes {} frames at once, not {}", count, frames.size());
  const FrameFormats formats{format_of(frames[0]), format_of(result)};
  Job job;
  for (int index = 0; index < count; ++index) {
    const Texture& frame = frames[index % frames.size()];
    if (format_of(frame) != formats.frame)
      fail("the frames that a model takes at once differ in size or format");
    if (frame.slices != 1 || result.slices != 1) fail("a frame is one slice; a Converter takes several");
    append_planes(frame, 0, device(), job.inputs);
  }
  append_planes(result, 0, device(), job.outputs);
  const std::span others = std::span(prepare(formats, job.inputs).outputs).subspan(job.outputs.size());
  plan();  // This drains the statistics of earlier frames, which would otherwise pile up.
  if (is_launched && state().is_pinned()) {
    job.outputs.emplace_back(*unread_statistics_);
  } else {
    job.outputs.emplace_back(job.statistics = readback_buffer(others[0]));
  }
  job.next_states = state().next(device(), others.subspan(1));
  job.outputs.insert(job.outputs.end(), job.next_states.begin(), job.next_states.end());
  return job;
}

void FrameRunner::run(Job job) {
  executor().run(job.inputs, job.outputs);
  diagnostics().check(job.statistics);
  describe(executor().prepare(job.inputs));  // An overflow may have led to a new plan.
  plan();
  state().advance(std::move(job.next_states));
}

Fence FrameRunner::finish_job(Job job, Fence fence) {
  diagnostics().check_later(fence, job.statistics);
  state().advance(std::move(job.next_states));
  return fence;
}

Fence FrameRunner::enqueue(Job job) {
  const Fence fence = executor().start(job.inputs, job.outputs);
  return finish_job(std::move(job), fence);
}

void FrameRunner::launch(const Texture& frame, const Texture& result) {
  Job job = make_job({&frame, 1}, result, /*is_launched=*/true);
  if (state().is_pinned()) return executor().launch(job.inputs, job.outputs);
  // The first frame is enqueued normally. That puts the states on the device, with the shapes that all later
  // frames use.
  unread_statistics_.emplace(device(), job.statistics.type(), job.statistics.shape());
  enqueue(std::move(job));
  state().pin();
  make_job({&frame, 1}, result, /*is_launched=*/true);
}

Fence FrameRunner::start_slices(Job job) {
  return executor().begin_slices(sliced_.emplace(std::move(job)).inputs);
}

bool FrameRunner::advance(const SliceLimit& limit) {
  Slicer* slicer = executor().slicer();
  if (slicer == nullptr) fail("no frame is under way; start one first");
  slicer->advance(limit);
  return slicer->is_done();
}

Fence FrameRunner::finish_slices() {
  advance({});
  Job job = *std::exchange(sliced_, std::nullopt);
  const Fence fence = executor().end_slices(job.outputs);
  return finish_job(std::move(job), fence);
}

}  // namespace impasto
