#pragma once

#include <optional>
#include <span>

#include "frames/frame_planner.h"
#include "runtime/memory_pool.h"

namespace impasto {

/// Binds a frame's textures to the plan, and runs it: at once, queued, for capture, or in slices.
class FrameRunner : public FramePlanner {
 public:
  /// The arguments of one frame.
  struct Job {
    Arguments inputs;
    Arguments outputs;
    Tensor statistics;
    Arguments next_states;
  };

  using FramePlanner::FramePlanner;

  /// A job that `is_launched` allocates no host memory, which a stream that is being captured would forbid.
  Job make_job(std::span<const Texture> frames, const Texture& result, bool is_launched = false);

  void run(Job job);
  Fence enqueue(Job job);
  /// See `FrameSession::launch`.
  void launch(const Texture& frame, const Texture& result);

  Fence start_slices(Job job);
  /// Tells whether the frame is done.
  bool advance(const SliceLimit& limit);
  Fence finish_slices();

 private:
  const Device& device() { return executor().queue().device(); }
  Tensor readback_buffer(const TensorInfo& statistics);
  Fence conclude(Job job, Fence fence);

  MemoryPool<Tensor> readback_buffers_;
  std::optional<DeviceTensor> unread_statistics_;  ///< A launched frame writes its statistics here.
  std::optional<Job> sliced_;
};

}  // namespace impasto
