// The limits that Linux's control groups put on this process, as containers and systemd set them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace impasto {

// Both read cgroup v1 or v2, and heed the process's own group and all its ancestors. They give nothing if no
// group has a limit. `root` is the folder that holds `proc` and `sys`.

/// The bytes that are left below the tightest limit. Cached files count as free, since the kernel evicts
/// them.
std::optional<std::size_t> cgroup_free_memory(const std::filesystem::path& root = "/");

/// The tightest CPU quota, in cores.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace impasto
