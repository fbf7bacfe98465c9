#pragma once

#include <filesystem>
#include <string>

#include "backends/vulkan/device/gpu.h"

namespace impasto::vulkan {

/// What is kept on disk for one GPU and driver. Losing it costs only time.
struct CachedState {
  /// One bit for each `Arithmetic` that has passed its self-test.
  std::uint8_t tested = 0;
  std::string pipelines;  ///< The data of a `VkPipelineCache`.
};

/// A file in the user's cache folder. Drivers crash on damaged data, so a checksum covers the file, and also
/// the driver and the shaders that it is for. A file that fails it reads as empty, and one that cannot be
/// written is done without.
class DiskCache {
 public:
  explicit DiskCache(const Gpu& gpu);

  CachedState read() const;
  void write(const CachedState& state) const;

 private:
  std::size_t checksum(std::string_view content) const;

  std::filesystem::path file_;
  std::string identity_;
};

}  // namespace impasto::vulkan
