#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace impasto {

/// Returns the bytes that this process could still allocate: the system's available memory and swap, within
/// the limits of its cgroup or job object and of its address space. Returns `SIZE_MAX` if none of those is
/// known.
std::size_t available_memory();

/// Returns how many more threads may start within the limits of `ulimit -v` and `ulimit -d`, while most of
/// the address space stays free for data.
std::size_t max_extra_threads();

using AlignedMemory = std::unique_ptr<std::byte, void (*)(void*)>;
/// Allocates aligned memory, or returns null on failure. `bytes` must be a multiple of `alignment`.
AlignedMemory allocate_aligned(std::size_t bytes, std::size_t alignment);

constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Requests transparent huge pages for the aligned part of `memory`, which should still be untouched. They
/// avoid most page faults on first use, and TLB misses after that.
void prefer_huge_pages(std::span<std::byte> memory);

}  // namespace impasto
