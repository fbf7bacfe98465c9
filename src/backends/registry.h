// Finds and opens devices. Outside the back ends' own folders, only registry.cpp knows which there are.
#pragma once

#include "backends/backend.h"

namespace impasto {

struct OpenedBackend {
  std::shared_ptr<Backend> backend;
  std::string note;  ///< See `Device::note`.
};

/// Opens the device with a name that `Device` takes. `threads` is the number of host threads that it may use.
OpenedBackend open_backend(std::string_view name, int threads);

OpenedBackend open_backend(const VulkanHost& host, int threads);

/// See `Device::list`.
std::vector<DeviceInfo> list_devices();

}  // namespace impasto
