#pragma once

#include <fmt/format.h>

#include "impasto/error.h"

namespace impasto {

/// Reports valid work that needs more memory or time than is available or allowed. Unlike other errors, it
/// does not imply that a model rejects an input size.
class ResourceError : public Error {
 public:
  using Error::Error;
};

/// Formats a message as `fail` does, and throws a `ResourceError`.
template <class... Args>
[[noreturn]] void fail_for_resources(fmt::format_string<const Args&...> message, const Args&... args) {
  throw ResourceError(fmt::format(message, args...));
}

}  // namespace impasto
