#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace impasto {

/// The bytes that this process could still get: what the system has, swap included, within the limits of its
/// control groups and of its address space. The largest number if nothing tells.
std::size_t available_memory();

/// How many more threads may start within the limits of `ulimit -v` and `ulimit -d`, so that most of the
/// address space stays free for data.
std::size_t room_for_threads();

using AlignedMemory = std::unique_ptr<std::byte, void (*)(void*)>;
/// `bytes` is a multiple of `alignment`. Gives null if there is no room.
AlignedMemory allocate_aligned(std::size_t bytes, std::size_t alignment);

constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Asks for huge pages where whole ones fit into memory that is yet to be touched. They spare its first use
/// most of the page faults, and later ones their TLB misses.
void prefer_huge_pages(std::span<std::byte> memory);

}  // namespace impasto
