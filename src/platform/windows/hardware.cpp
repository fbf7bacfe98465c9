#include "platform/hardware.h"

#include <array>
#include <string_view>

#include "base/text.h"
#include "platform/windows/win32.h"

namespace impasto {
namespace {

/// DirectShow's prefix for the name of a video device.
constexpr std::string_view kVideoDevice = "video=";

bool has_system_file(const wchar_t* name) {
  std::array<wchar_t, MAX_PATH> folder{};
  GetSystemDirectoryW(folder.data(), folder.size());
  return GetFileAttributesW((std::filesystem::path(folder.data()) / name).c_str()) != INVALID_FILE_ATTRIBUTES;
}

}  // namespace

bool has_nvidia_gpu() { return has_system_file(L"nvcuda.dll"); }

// Windows itself has no Vulkan loader: each maker's driver installs it.
bool has_gpu_driver() { return has_system_file(L"vulkan-1.dll"); }

std::filesystem::path default_camera() { return kVideoDevice; }

std::optional<CaptureDevice> camera_at(const std::filesystem::path& path) {
  const std::string name = utf8(path);
  if (std::error_code missing; !name.starts_with(kVideoDevice) || exists(path, missing)) return std::nullopt;
  return CaptureDevice{"dshow", std::string(kVideoDevice), name.substr(kVideoDevice.size())};
}

}  // namespace impasto
