#pragma once

#include "commands.h"
#include "text.h"

namespace impasto::cli {

enum class Work : std::uint8_t { Networks, TrainingOrScenes };

/// Opens the device. If it is slower than the machine's GPU could be, it logs the reason before the run
/// starts.
inline Device open_device(const EngineOptions& engine, Work work = Work::Networks) {
  Device device(engine.device, engine.threads);
  if (work == Work::TrainingOrScenes) device = device.for_training_and_scenes();
  if (!device.note().empty()) log_message(device.note());
  return device;
}

}  // namespace impasto::cli
