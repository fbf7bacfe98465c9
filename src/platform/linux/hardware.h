// The searches of platform/hardware.h, in a given file tree. `root` is the folder that holds `dev` and `sys`.
#pragma once

#include <filesystem>

namespace impasto {

bool has_nvidia_gpu(const std::filesystem::path& root);

}  // namespace impasto
