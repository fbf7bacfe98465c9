// Tensors in the caller's memory.
#pragma once

#include "impasto/session.h"

namespace impasto::bindings {

/// The caller keeps it alive.
inline std::shared_ptr<void> unowned(void* data) { return {std::shared_ptr<void>(), data}; }

/// A plan needs only the shapes of those on the device. Zeros take no memory until they are read.
inline NamedTensors stand_ins(const NamedInputs& inputs) {
  NamedTensors tensors;
  for (const auto& [name, input] : inputs) {
    const auto* on_device = std::get_if<DeviceTensor>(&input);
    tensors[name] =
        on_device != nullptr ? Tensor(on_device->type(), on_device->shape()) : std::get<Tensor>(input);
  }
  return tensors;
}

}  // namespace impasto::bindings
