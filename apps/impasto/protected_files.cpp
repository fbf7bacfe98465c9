#include "protected_files.h"

#include <fmt/format.h>

#include "impasto/error.h"
#include "impasto/side_files.h"

namespace impasto::cli {

namespace fs = std::filesystem;

void ProtectedFiles::add(const fs::path& file) {
  if (const std::optional<FileId> identity = file_id(file)) identities_.insert(*identity);
}

void ProtectedFiles::add_model(const fs::path& file) {
  if (std::error_code missing; !fs::is_regular_file(file, missing)) return;
  add(file);
  models_.push_back(file);
}

void ProtectedFiles::add_mesh(const fs::path& file) {
  add(file);
  meshes_.push_back(file);
}

void ProtectedFiles::add_sources(const Options& options) {
  for (const auto& [file, is_model] : options.sources())
    is_model ? add_model(file) : add(picture_file_of(file));
}

void ProtectedFiles::add_side_files() {
  for (const fs::path& model : std::exchange(models_, {})) {
    for (const fs::path& file : side_files_of_model(model)) add(file);
  }
  for (const fs::path& mesh : std::exchange(meshes_, {})) {
    for (const fs::path& file : side_files_of_mesh(mesh)) add(file);
  }
}

bool ProtectedFiles::contains(const fs::path& output) {
  const auto is_listed = [&](const fs::path& file) {
    const std::optional<FileId> identity = file_id(file);
    return identity && identities_.contains(*identity);
  };
  if (!file_id(output)) return false;
  add_side_files();
  if (is_listed(output)) return true;
  std::error_code error;
  if (fs::is_directory(output, error)) return false;
  for (fs::path ancestor = resolved(output); ancestor.has_relative_path();) {
    ancestor = ancestor.parent_path();
    if (is_listed(ancestor)) return true;
  }
  return false;
}

void ProtectedFiles::check(const fs::path& output) {
  if (is_sequence(output)) {
    for (const auto& [number, file] : sequence_files(output)) check(file);
  }
  if (output != "-" && contains(output))
    throw Error(fmt::format("the output {} is also an input; choose another name", output.string()));
}

}  // namespace impasto::cli
