#pragma once

#include <filesystem>

namespace impasto {

/// Whether the machine has an NVIDIA GPU, with or without a driver. `root` is the folder that holds `sys`.
bool has_nvidia_gpu(const std::filesystem::path& root = "/");

/// The path of the first camera.
std::filesystem::path default_camera();
/// Whether the path names a camera, or leads to one.
bool is_camera(const std::filesystem::path& path);

}  // namespace impasto
