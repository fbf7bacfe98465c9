#include "models.h"

#include <filesystem>
#include <span>

namespace impasto::cli {
namespace {

constexpr char kUpscaler[] =
#include "upscale2x.inc"
    ;

bool is_bundled(const std::string& name) {
  return name == "upscale2x" && !std::filesystem::is_regular_file(name);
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
