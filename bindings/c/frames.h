#pragma once

#include "handles.h"

namespace impasto::bindings {

/// Checks a caller's frame, and returns a view of it. Messages call it `name`.
Texture texture_of(const ImpastoFrame* given, std::string_view name);

}  // namespace impasto::bindings
