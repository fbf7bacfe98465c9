#include "platform/hardware.h"

#include <fstream>
#include <string>

#include "platform/file_system.h"
#include "platform/linux/hardware.h"

namespace impasto {

bool has_nvidia_gpu(const std::filesystem::path& root) {
  std::error_code error;
  // Sandboxes and WSL hide the PCI bus, and expose only the driver's files.
  for (const char* sign : {"dev/nvidia0", "usr/lib/wsl/lib/libcuda.so.1"}) {
    if (std::filesystem::exists(root / sign, error)) return true;
  }
  for (const auto& device : std::filesystem::directory_iterator(root / "sys/bus/pci/devices", error)) {
    std::string vendor;
    std::string kind;
    std::ifstream(device.path() / "vendor") >> vendor;
    if (vendor != "0x10de") continue;
    std::ifstream(device.path() / "class") >> kind;
    // PCI class 0x03 is a display controller, as opposed to a chipset or an audio function.
    if (kind.starts_with("0x03")) return true;
  }
  return false;
}

bool has_nvidia_gpu() { return has_nvidia_gpu("/"); }

bool has_gpu_driver() {
  std::error_code error;
  for (const char* sign : {"/dev/nvidiactl", "/dev/dxg"}) {
    if (std::filesystem::exists(sign, error)) return true;
  }
  for (const auto& node : std::filesystem::directory_iterator("/dev/dri", error)) {
    if (node.path().filename().string().starts_with("renderD")) return true;
  }
  return false;
}

std::filesystem::path default_camera() { return "/dev/video0"; }

std::optional<CaptureDevice> camera_at(const std::filesystem::path& path) {
  if (!resolved(path).native().starts_with("/dev/video")) return std::nullopt;
  return CaptureDevice{"v4l2", "", path};
}

}  // namespace impasto
