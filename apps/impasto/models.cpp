#include "models.h"

namespace impasto::cli {

ModelInfo inspect_model(const std::string& name) {
  return bundled_model(name).empty() ? Model::inspect(name) : load_model(name).info();
}

bool is_trained_on_edges(const Model& model) {
  return with_metadata({}, model.info()).edges.threshold.has_value();
}

void save_model(const std::string& name, const std::filesystem::path& file, const FrameOptions& options) {
  const std::span<const std::byte> bytes = bundled_model(name);
  bytes.empty() ? convert_model(name, file, options) : convert_model(bytes, file, options);
}

}  // namespace impasto::cli
