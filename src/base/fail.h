#pragma once

#include <fmt/format.h>

#include "impasto/error.h"

namespace impasto {

/// Throws an `Error`. A message is one line, starts in lower case, and names the cause and any remedy.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Error(fmt::format(message, args...));
}

}  // namespace impasto
