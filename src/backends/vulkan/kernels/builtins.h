#pragma once

#include "backends/vulkan/device/recorder.h"

namespace impasto::vulkan {

void record_builtin(const BuiltinLaunch& launch, Recorder& recorder);

}  // namespace impasto::vulkan
