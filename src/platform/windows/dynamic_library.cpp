#include "platform/dynamic_library.h"

#include <fmt/format.h>

#include "platform/file_system.h"
#include "platform/windows/win32.h"

namespace impasto {

DynamicLibrary::DynamicLibrary(std::string_view name, int version) {
  const std::string file = fmt::format("{}-{}.dll", name, version);
  // This searches the program's folder and the system's, but not the current one, which may hold downloads.
  handle_ = LoadLibraryExA(file.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!is_loaded()) error_ = fmt::format("{}: {}", file, last_system_error());
}

void* DynamicLibrary::find(const char* symbol) const {
  if (!is_loaded()) return nullptr;
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace impasto
