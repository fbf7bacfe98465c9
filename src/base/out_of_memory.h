#pragma once

#include "base/resource_error.h"

namespace impasto {

/// Reports a failed allocation. A smaller one may succeed, and so may a retry after other memory is freed.
class OutOfMemory : public ResourceError {
 public:
  using ResourceError::ResourceError;
};

/// Formats a message as `fail` does, and throws an `OutOfMemory`.
template <class... Args>
[[noreturn]] void fail_for_memory(fmt::format_string<const Args&...> message, const Args&... args) {
  throw OutOfMemory(fmt::format(message, args...));
}

}  // namespace impasto
