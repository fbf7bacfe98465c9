// The limits that Linux's control groups put on this process, as containers and systemd set them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace impasto {

// These functions read cgroup v1 or v2, and consider the process's own group and all its ancestors. They
// return nothing if no group has a limit. `root` is the folder that holds `proc` and `sys`.

/// Returns the bytes that are left below the tightest memory limit. The page cache counts as free, since the
/// kernel can evict it.
std::optional<std::size_t> cgroup_free_memory(const std::filesystem::path& root = "/");

/// Returns the tightest CPU quota, in cores.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace impasto
