#pragma once

#include <filesystem>

namespace impasto {

/// Returns whether the machine has an NVIDIA GPU, with or without a driver. `root` is the folder that holds
/// `sys`.
bool has_nvidia_gpu(const std::filesystem::path& root = "/");

/// Returns whether the machine has a GPU of any maker, with a kernel driver through which it can compute.
bool has_gpu_driver(const std::filesystem::path& root = "/");

/// Returns the device path of the first camera.
std::filesystem::path default_camera();
/// Returns whether `path` is a camera device or a link to one.
bool is_camera(const std::filesystem::path& path);

}  // namespace impasto
