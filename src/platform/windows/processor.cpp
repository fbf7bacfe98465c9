#include "platform/processor.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "platform/windows/job.h"
#include "platform/windows/win32.h"

namespace impasto {

// The mask covers one processor group, of at most 64 cores. Windows 10 keeps a process's threads in one.
int available_cores() {
  DWORD_PTR own = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &system);
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job{};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &job, sizeof(job), nullptr);
  const auto quota = static_cast<int>(job_cores(job, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
  // The mask is empty for a process whose threads are in several groups.
  return std::max(own == 0 ? quota : std::min(std::popcount(own), quota), 1);
}

std::size_t l2_cache_bytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> entries(bytes /
                                                            sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(entries.data(), &bytes) == 0) return 0;
  const auto found = std::ranges::find_if(entries, [](const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& entry) {
    return entry.Relationship == RelationCache && entry.Cache.Level == 2;
  });
  return found != entries.end() ? found->Cache.Size : 0;
}

// Where Windows has enabled the tile state, it gives a thread room for it on first use.
bool request_amx() {
  constexpr DWORD64 kTileConfigAndData = DWORD64{3} << 17;
  return (GetEnabledXStateFeatures() & kTileConfigAndData) == kTileConfigAndData;
}

}  // namespace impasto
