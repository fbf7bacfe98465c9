// Helpers for tensors whose memory the caller owns.
#pragma once

#include "impasto/session.h"

namespace impasto::bindings {

/// Returns a non-owning pointer to `data`, which the caller must keep alive.
inline std::shared_ptr<void> unowned(void* data) { return {std::shared_ptr<void>(), data}; }

/// Replaces each device tensor with a host placeholder of its type and shape, which is all that planning
/// needs. The placeholders are zeros, which take no memory until they are read.
inline NamedTensors with_host_placeholders(const NamedInputs& inputs) {
  NamedTensors tensors;
  for (const auto& [name, input] : inputs) {
    const auto* on_device = std::get_if<DeviceTensor>(&input);
    tensors[name] =
        on_device != nullptr ? Tensor(on_device->type(), on_device->shape()) : std::get<Tensor>(input);
  }
  return tensors;
}

}  // namespace impasto::bindings
