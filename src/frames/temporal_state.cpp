#include "frames/temporal_state.h"

namespace impasto {

Arguments TemporalState::next(const Device& device, std::span<const TensorInfo> outputs) const {
  if (is_pinned_) return current_;
  Arguments tensors;
  for (const TensorInfo& output : outputs)
    tensors.emplace_back(DeviceTensor(device, output.type, output.shape));
  return tensors;
}

void TemporalState::reset(const Queue& queue) {
  if (!is_pinned_) return advance(initial_);
  for (const Argument& state : current_)
    queue.write(std::get<DeviceTensor>(state), Tensor(type_of(state), shape_of(state)));
}

}  // namespace impasto
