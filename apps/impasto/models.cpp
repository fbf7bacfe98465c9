#include "models.h"

#include <filesystem>
#include <span>

#include "impasto/error.h"

namespace impasto::cli {
namespace {

constexpr char kUpscaler[] =
#include "upscale2x.inc"
    ;

std::span<const std::byte> upscaler() { return std::as_bytes(std::span(kUpscaler, sizeof(kUpscaler) - 1)); }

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
  return Model::from_bytes(upscaler());
}

ModelInfo inspect_model(const std::string& name) {
  return is_bundled(name) ? load_model(name).info() : Model::inspect(name);
}

void save_model(const std::string& name, const std::filesystem::path& file, const FrameOptions& options) {
  is_bundled(name) ? convert_model(upscaler(), file, options) : convert_model(name, file, options);
}

}  // namespace impasto::cli
