#pragma once

#include <optional>
#include <span>

#include "frames/frame_planner.h"
#include "runtime/memory_pool.h"

namespace impasto {

/// Binds a frame's textures to the plan and runs it: synchronously, queued, for CUDA graph capture, or in
/// time slices.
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

  /// Compiles a plan if needed, and binds a frame's arguments. With `is_launched` and pinned states it
  /// allocates no host memory, which stream capture would forbid.
  Job make_job(std::span<const Texture> frames, const Texture& result, bool is_launched = false);

  void run(Job job);
  Fence enqueue(Job job);
  /// Implements `FrameSession::launch`.
  void launch(const Texture& frame, const Texture& result);

  void prepare_slices() { executor().prepare_slices(); }
  Fence start_slices(Job job);
  /// Runs one slice, and returns whether the frame is done.
  bool advance(const SliceLimit& limit);
  Fence finish_slices();

 private:
  const Device& device() { return executor().queue().device(); }
  Tensor readback_buffer(const TensorInfo& statistics);
  Fence finish_job(Job job, Fence fence);

  MemoryPool<Tensor> readback_buffers_;
  std::optional<DeviceTensor> unread_statistics_;  ///< A launched frame writes its statistics here.
  std::optional<Job> sliced_;
};

}  // namespace impasto
