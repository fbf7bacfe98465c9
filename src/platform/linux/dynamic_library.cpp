#include "platform/dynamic_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/auxv.h>

#include <filesystem>

namespace impasto {
namespace {

/// A package's program names its own libraries by `$ORIGIN`, which the loader cannot expand in a chroot
/// without /proc.
void* open_packaged(const std::string& file) {
  std::error_code failure;
  const std::filesystem::path program =
      std::filesystem::canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), failure);
  return failure ? nullptr : dlopen((program.parent_path() / "../lib/impasto" / file).c_str(), RTLD_LAZY);
}

}  // namespace

DynamicLibrary::DynamicLibrary(std::string_view name, int version) {
  const std::string file = fmt::format("lib{}.so.{}", name, version);
  if ((handle_ = dlopen(file.c_str(), RTLD_LAZY)) != nullptr) return;
  const std::string cause = dlerror();
  if ((handle_ = open_packaged(file)) == nullptr) error_ = cause;
}

void* DynamicLibrary::find(const char* symbol) const {
  return is_loaded() ? dlsym(handle_, symbol) : nullptr;
}

}  // namespace impasto
