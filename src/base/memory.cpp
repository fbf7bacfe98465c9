#include "base/memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace impasto {

std::size_t available_memory() {
  std::size_t available = std::numeric_limits<std::size_t>::max();
  std::size_t swap = 0;
  std::ifstream system("/proc/meminfo");
  std::string field;
  std::string unit;
  for (std::size_t kilobytes = 0; system >> field >> kilobytes && std::getline(system, unit);) {
    if (field == "MemAvailable:") available = kilobytes << 10;
    if (field == "SwapFree:") swap = kilobytes << 10;
  }
  // A container without a limit has "max" here.
  if (std::size_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    available = std::min(available, limit);
  return std::max(available, available + swap);
}

}  // namespace impasto
