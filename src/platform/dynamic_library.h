#pragma once

#include <string>
#include <string_view>

namespace impasto {

/// A shared library that is loaded at run time, so that the program starts on a machine without it. It is
/// never unloaded.
class DynamicLibrary {
 public:
  /// Loads a library by its bare name and major version, such as "avcodec" and 59.
  DynamicLibrary(std::string_view name, int version);

  bool is_loaded() const { return handle_ != nullptr; }
  /// Returns the system's error message if the library failed to load.
  const std::string& error() const { return error_; }

  /// Returns the address of a symbol, or null if the library lacks it.
  void* find(const char* symbol) const;

 private:
  void* handle_ = nullptr;
  std::string error_;
};

}  // namespace impasto
