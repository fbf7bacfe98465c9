// The only place that includes windows.h, whose macros would break the engine's own names.
#pragma once

#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#include <cstdio>
#include <filesystem>
#include <memory>

namespace impasto {

/// Owns a kernel object. It is null where Windows gives `INVALID_HANDLE_VALUE`.
using OwnedHandle = std::unique_ptr<void, decltype(&CloseHandle)>;

inline OwnedHandle own_handle(HANDLE handle) {
  return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle};
}

inline HANDLE handle_of(std::FILE* file) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));  // NOLINT(performance-no-int-to-ptr)
}

/// The most that one call reads or writes, since the counts have 32 bits.
constexpr std::size_t kMaxTransferBytes = std::size_t{1} << 30;

/// Wraps a handle in a binary stream that owns it. Returns null if the handle is null.
std::FILE* open_stream(OwnedHandle handle, const char* mode);

/// Returns the path of an open file with all links resolved, or an empty one if it has none.
std::filesystem::path final_path(HANDLE file);

}  // namespace impasto
