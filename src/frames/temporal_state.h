#pragma once

#include <span>

#include "runtime/argument.h"

namespace impasto {

/// The tensors that one frame passes to the next: the states of a recurrent model and of effects.
///
/// Each frame normally writes new tensors, so that a failed frame leaves the old ones intact. Once a frame
/// may have been captured in the caller's CUDA graph, which holds their addresses, they are pinned and
/// updated in place.
class TemporalState {
 public:
  TemporalState() = default;
  /// `initial` holds zeros in host memory.
  explicit TemporalState(const Arguments& initial) : initial_(initial), current_(initial) {}

  const Arguments& current() const { return current_; }
  /// Returns the tensors to which the next frame writes its states.
  Arguments next(const Device& device, std::span<const TensorInfo> outputs) const;
  void advance(Arguments next) { current_ = std::move(next); }

  /// Fixes the tensors' addresses. A frame must have run, so that they are on the device.
  void pin() { is_pinned_ = true; }
  bool is_pinned() const { return is_pinned_; }

  void reset(const Queue& queue);

 private:
  Arguments initial_;
  Arguments current_;
  bool is_pinned_ = false;
};

}  // namespace impasto
