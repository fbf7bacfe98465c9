#pragma once

#include <span>

#include "runtime/argument.h"

namespace impasto {

/// The tensors that one frame hands to the next: a recurrent model's states, and those of effects.
///
/// Each frame normally writes new tensors, so that one that fails leaves the old ones whole. Once a frame may
/// have been captured in the host's own GPU graph, which holds their addresses, they are pinned and updated
/// in place.
class TemporalState {
 public:
  TemporalState() = default;
  /// `initial` holds zeros in host memory.
  explicit TemporalState(const Arguments& initial) : initial_(initial), current_(initial) {}

  const Arguments& current() const { return current_; }
  /// Gives the tensors that the next frame writes its states to.
  Arguments next(const Device& device, std::span<const TensorInfo> outputs) const;
  void advance(Arguments next) { current_ = std::move(next); }

  /// A frame must have run, so that the tensors are on the device.
  void pin() { is_pinned_ = true; }
  bool is_pinned() const { return is_pinned_; }

  void reset(const Queue& queue);

 private:
  Arguments initial_;
  Arguments current_;
  bool is_pinned_ = false;
};

}  // namespace impasto
