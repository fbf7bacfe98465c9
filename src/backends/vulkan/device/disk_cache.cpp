#include "backends/vulkan/device/disk_cache.h"

#include <fmt/ranges.h>

#include <cstring>

#include "backends/vulkan/shaders/embedded.h"
#include "impasto/error.h"
#include "platform/files.h"

namespace impasto::vulkan {
namespace {

/// A cache that has grown past this starts afresh, since it is read whole at every start.
constexpr std::size_t kMaxCacheBytes = std::size_t{64} << 20;

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

}  // namespace

DiskCache::DiskCache(const Gpu& gpu) {
  const VkPhysicalDeviceProperties& properties = gpu.properties;
  identity_ = fmt::format("{} {} {:02x}", gpu.driver, properties.driverVersion,
                          fmt::join(properties.pipelineCacheUUID, ""));
  for (const EmbeddedShader& shader : embedded_shaders())
    identity_ += fmt::format(
        " {}", hash_of({reinterpret_cast<const char*>(shader.spirv.data()), shader.spirv.size()}));
  if (const std::filesystem::path folder = cache_folder(); !folder.empty())
    file_ = folder / "impasto" /
            fmt::format("vulkan-{:04x}-{:04x}.bin", properties.vendorID, properties.deviceID);
}

std::size_t DiskCache::checksum(std::string_view content) const {
  return hash_of(identity_ + std::to_string(hash_of(content)));
}

// The file holds the checksum, then the byte `tested`, and then the pipelines.
CachedState DiskCache::read() const try {
  std::size_t expected = 0;
  InputFile file(file_);
  if (file.size() <= sizeof(expected) || file.size() > kMaxCacheBytes) return {};
  std::string content(file.size() - sizeof(expected), '\0');
  file.read(0, std::as_writable_bytes(std::span(&expected, 1)));
  file.read(sizeof(expected), std::as_writable_bytes(std::span(content)));
  if (checksum(content) != expected) return {};
  return {static_cast<std::uint8_t>(content[0]), content.substr(1)};
} catch (const Error&) {
  return {};
}

void DiskCache::write(const CachedState& state) const try {
  if (file_.empty()) return;
  std::error_code failure;
  std::filesystem::create_directories(file_.parent_path(), failure);
  const std::string content = static_cast<char>(state.tested) + state.pipelines;
  const std::size_t sum = checksum(content);
  AtomicFile file(file_);
  file.write(std::as_bytes(std::span(&sum, 1)));
  file.write(std::as_bytes(std::span(content)));
  file.commit(AtomicFile::IfBlocked::Discard);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start compiles again
}

}  // namespace impasto::vulkan
