#include "models.h"

#include <filesystem>
#include <span>

#include "impasto/error.h"

namespace impasto::cli {
namespace {

constexpr char kUpscaler[] =
#include "upscale2x.inc"
    ;

/// Refuses a bare word that is neither a file nor a bundled model.
bool is_bundled(const std::string& name) {
  std::error_code unreadable;
  if (name == "upscale2x") return !std::filesystem::is_regular_file(name, unreadable);
  if (name.find_first_of("./") == std::string::npos && !std::filesystem::exists(name, unreadable))
    throw Error("there is no model file '" + name + "'; the bundled model is upscale2x");
  return false;
}

}  // namespace

Model load_model(const std::string& name) {
  if (!is_bundled(name)) return Model::load(name);
  return Model::from_bytes(std::as_bytes(std::span(kUpscaler, sizeof(kUpscaler) - 1)));
}

ModelInfo inspect_model(const std::string& name) {
  return is_bundled(name) ? load_model(name).info() : Model::inspect(name);
}

}  // namespace impasto::cli
