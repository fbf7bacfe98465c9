#include "platform/processor.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "platform/linux/cgroup.h"
#include "platform/memory.h"

namespace impasto {
namespace {

unsigned cores_in_affinity_mask() {
  if (cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

}  // namespace

int available_cores() {
  static const std::optional<double> quota = cgroup_cpu_quota();
  std::size_t cores = std::min<std::size_t>(cores_in_affinity_mask(), 1 + max_extra_threads());
  if (quota) cores = std::min(cores, static_cast<std::size_t>(std::ceil(*quota)));
  return std::max(static_cast<int>(cores), 1);
}

std::size_t l2_cache_bytes() { return std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0L); }

bool request_amx() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;  // This is ARCH_REQ_XCOMP_PERM, which older headers lack.
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace impasto
