// The limits that a job object puts on this process, as containers, sandboxes and render farms set them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "platform/windows/win32.h"

namespace impasto {

/// Returns the bytes that are left below the job's tightest memory limit, or `SIZE_MAX` if it has none.
/// `committed` is this process's own use.
inline std::size_t job_free_memory(const JOBOBJECT_EXTENDED_LIMIT_INFORMATION& job, std::size_t committed) {
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  std::size_t limit = SIZE_MAX;
  if ((flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0) limit = job.ProcessMemoryLimit;
  if ((flags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) limit = std::min<std::size_t>(limit, job.JobMemoryLimit);
  return limit == SIZE_MAX ? limit : limit - std::min(committed, limit);
}

/// Returns how many of a machine's `cores` the job's CPU rate amounts to, rounded up.
inline unsigned job_cores(const JOBOBJECT_CPU_RATE_CONTROL_INFORMATION& job, unsigned cores) {
  constexpr DWORD kWholeMachine = 10000;
  constexpr DWORD kMinMaxRate = 0x10;  // This is JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE, which MinGW lacks.
  if ((job.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_ENABLE) == 0) return cores;
  const DWORD rate = (job.ControlFlags & kMinMaxRate) != 0                            ? HIWORD(job.CpuRate)
                     : (job.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) != 0 ? job.CpuRate
                                                                                      : kWholeMachine;
  return (rate * cores + kWholeMachine - 1) / kWholeMachine;
}

}  // namespace impasto
