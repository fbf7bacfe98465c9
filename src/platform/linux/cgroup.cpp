#include "platform/linux/cgroup.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "platform/linux/kernel_files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

/// The cgroups that limit this process for one controller, such as "memory" or "cpu".
struct Hierarchy {
  bool is_v1 = false;
  /// The groups' folders, from the outermost mounted group down to the process's own.
  std::vector<fs::path> groups;
};

bool is_in_comma_list(const std::string& name, const std::string& list) {
  return (',' + list + ',').find(',' + name + ',') != std::string::npos;
}

/// Decodes the octal escapes with which `mountinfo` writes spaces and backslashes.
std::string without_octal_escapes(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1))
    text.replace(at, 4, 1, static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  return text;
}

Hierarchy find_hierarchy(const fs::path& root, const std::string& controller) {
  // Each line is "id:controllers:path". The v2 line lists no controllers, and applies to those that are not
  // on v1.
  Hierarchy hierarchy;
  fs::path own;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; !hierarchy.is_v1 && std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    hierarchy.is_v1 = is_in_comma_list(controller, controllers);
    if (hierarchy.is_v1 || controllers.empty()) own = path;
  }

  // Each line is "id parent device group folder options... - type source controllers".
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string skipped;
    std::string group;
    std::string folder;
    std::string type;
    std::string controllers;
    fields >> skipped >> skipped >> skipped >> group >> folder;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> controllers;
    if (hierarchy.is_v1 ? !is_in_comma_list(controller, controllers) : type != "cgroup2") continue;

    // A container mounts only its own subtree of the hierarchy, and may not see that subtree's path.
    hierarchy.groups = {root / fs::path(without_octal_escapes(folder)).relative_path()};
    const fs::path below = own.lexically_relative(without_octal_escapes(group));
    if (below.empty() || *below.begin() == "..") continue;
    for (const fs::path& name : below) {
      if (name != ".") hierarchy.groups.push_back(hierarchy.groups.back() / name);
    }
    break;
  }
  return hierarchy;
}

/// Returns the smaller of two limits, either of which may be absent.
template <class T>
std::optional<T> tighter(std::optional<T> a, std::optional<T> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

std::optional<std::size_t> free_in_group(const fs::path& group, bool is_v1) {
  constexpr std::int64_t kNoLimit = std::int64_t{1} << 62;  // v1 reports "no limit" as nearly 2^63.
  const fs::path statistics = group / "memory.stat";
  // In v1, hierarchical_memory_limit covers ancestors that are not mounted. In v2, the process is throttled
  // above memory.high.
  const std::optional<std::int64_t> limit =
      is_v1 ? tighter(read_kernel_number(group / "memory.limit_in_bytes"),
                      read_kernel_field(statistics, "hierarchical_memory_limit"))
            : tighter(read_kernel_number(group / "memory.max"), read_kernel_number(group / "memory.high"));
  if (!limit || *limit >= kNoLimit) return std::nullopt;

  std::int64_t used =
      read_kernel_number(group / (is_v1 ? "memory.usage_in_bytes" : "memory.current")).value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"})
    used -= read_kernel_field(statistics, is_v1 ? "total_" + cache : cache).value_or(0);
  return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

std::optional<double> quota_of_group(const fs::path& group, bool is_v1) {
  double quota = 0;  // The CPU time allowed per period, in microseconds.
  double period = 0;
  if (is_v1) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(group / "cpu.max") >> quota >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

template <class T>
std::optional<T> tightest(const Hierarchy& hierarchy, std::optional<T> (*limit_of)(const fs::path&, bool)) {
  std::optional<T> limit;
  for (const fs::path& group : hierarchy.groups) limit = tighter(limit, limit_of(group, hierarchy.is_v1));
  return limit;
}

}  // namespace

std::optional<std::size_t> cgroup_free_memory(const fs::path& root) {
  return tightest(find_hierarchy(root, "memory"), free_in_group);
}

std::optional<double> cgroup_cpu_quota(const fs::path& root) {
  return tightest(find_hierarchy(root, "cpu"), quota_of_group);
}

}  // namespace impasto
