// A model's name on the command line is a file or, where there is no such file, a bundled model.
#pragma once

#include <string>

#include "impasto/model.h"

namespace impasto::cli {

Model load_model(const std::string& name);
/// Describes even a model that `load_model` refuses as unsupported.
ModelInfo inspect_model(const std::string& name);

}  // namespace impasto::cli
