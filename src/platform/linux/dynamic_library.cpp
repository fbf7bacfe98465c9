#include "platform/dynamic_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace impasto {

DynamicLibrary::DynamicLibrary(std::string_view name, int version)
    : handle_(dlopen(fmt::format("lib{}.so.{}", name, version).c_str(), RTLD_LAZY)),
      error_(is_loaded() ? "" : dlerror()) {}

void* DynamicLibrary::find(const char* symbol) const {
  return is_loaded() ? dlsym(handle_, symbol) : nullptr;
}

}  // namespace impasto
