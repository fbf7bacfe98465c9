// The models that are bundled with Impasto: flowers, glass, paint, upscale2x and woodcut. They add 9 MB to a
// program, but only if it calls one of these functions.
#pragma once

#include <span>
#include <string>

#include "impasto/model.h"

namespace impasto {

/// Returns the names of the bundled models. Each ends with a zero byte.
std::vector<std::string_view> bundled_model_names();

/// Returns the file contents of the bundled model called `name`. The span is empty if `name` is an existing
/// file or looks like a path (it contains '.' or '/'). Throws if `name` is neither of those nor a bundled
/// model.
std::span<const std::byte> bundled_model(const std::string& name);

/// Loads the file `name` as `Model::load` does or, if there is no such file, the bundled model of that name.
Model load_model(const std::string& name);

}  // namespace impasto
