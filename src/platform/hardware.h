#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace impasto {

/// Returns whether the machine has an NVIDIA GPU, even if its driver cannot be used.
bool has_nvidia_gpu();

/// Returns whether the machine has a GPU of any maker, with a driver through which it can compute.
bool has_gpu_driver();

/// A camera, in the terms of FFmpeg's libavdevice.
struct CaptureDevice {
  const char* input_format;  ///< The system's capture interface, such as "v4l2".
  std::string prefix;        ///< What the interface wants before a device's name.
  std::string device;        ///< An empty name stands for the first camera that the interface lists.
};

/// Returns the path that names the first camera.
std::filesystem::path default_camera();
/// Returns the camera that `path` names, or nothing if it names a file.
std::optional<CaptureDevice> camera_at(const std::filesystem::path& path);

}  // namespace impasto
