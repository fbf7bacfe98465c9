#pragma once

#include "commands.h"
#include "text.h"

namespace impasto::cli {

/// Opens the device. If "auto" fell back from a GPU to the CPU, it logs the reason before the slow run
/// starts.
inline Device open_device(const EngineOptions& engine) {
  Device device(engine.device, engine.threads);
  if (!device.note().empty()) log_message(device.note());
  return device;
}

}  // namespace impasto::cli
