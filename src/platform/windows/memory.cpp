#include "platform/memory.h"

#include "platform/windows/win32.h"

#include <malloc.h>
#include <psapi.h>

#include <algorithm>
#include <limits>

#include "platform/windows/job.h"

namespace impasto {

std::size_t available_memory() {
  MEMORYSTATUSEX system{.dwLength = sizeof(system)};
  GlobalMemoryStatusEx(&system);
  PROCESS_MEMORY_COUNTERS process{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &process, sizeof(process));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof(job), nullptr);
  // Both "page file" figures are of committed memory, whether it is in RAM or paged out.
  return std::min<std::size_t>(system.ullAvailPageFile, job_free_memory(job, process.PagefileUsage));
}

// A thread commits only the pages of its stack that it touches, and no limit counts the rest.
std::size_t max_extra_threads() { return std::numeric_limits<int>::max(); }

AlignedMemory allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return {static_cast<std::byte*>(_aligned_malloc(bytes, alignment)), _aligned_free};
}

// Windows gives large pages only to an account with the privilege to lock memory, which none has by default.
void prefer_huge_pages(std::span<std::byte> /*memory*/) {}

}  // namespace impasto
