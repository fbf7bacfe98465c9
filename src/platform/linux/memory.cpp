#include "platform/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <limits>
#include <memory>

#include "platform/linux/cgroup.h"
#include "platform/linux/kernel_files.h"

namespace impasto {
namespace {

constexpr std::size_t kNoMemoryLimit = std::numeric_limits<std::size_t>::max();

/// Returns the bytes that are left below a resource limit. `used_field` is the key in /proc/self/status that
/// holds the current use in kilobytes.
std::size_t rlimit_headroom(int resource, std::string_view used_field) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kNoMemoryLimit;
  const rlim_t used = read_kernel_field("/proc/self/status", used_field).value_or(0) << 10;
  return limit.rlim_cur - std::min(used, limit.rlim_cur);
}

std::size_t free_system_memory() {
  const std::optional<std::int64_t> kilobytes = read_kernel_field("/proc/meminfo", "MemAvailable:");
  if (!kilobytes) return kNoMemoryLimit;
  return (*kilobytes + read_kernel_field("/proc/meminfo", "SwapFree:").value_or(0)) << 10;
}

std::size_t free_address_space() {
  return std::min(rlimit_headroom(RLIMIT_AS, "VmSize:"), rlimit_headroom(RLIMIT_DATA, "VmData:"));
}

}  // namespace

std::size_t max_extra_threads() {
  // Each thread reserves an 8 MB stack and, with glibc, a 64 MB malloc arena.
  constexpr std::size_t kBytesPerThread = (8 + 64) << 20;
  return free_address_space() / 4 / kBytesPerThread;
}

std::size_t available_memory() {
  return std::min(
      {free_system_memory(), cgroup_free_memory().value_or(kNoMemoryLimit), free_address_space()});
}

AlignedMemory allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return {static_cast<std::byte*>(std::aligned_alloc(alignment, bytes)), std::free};
}

void prefer_huge_pages(std::span<std::byte> memory) {
  void* first = memory.data();
  std::size_t bytes = memory.size();
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr)
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace impasto
