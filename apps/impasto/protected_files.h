// Keeps a command from overwriting any file that could be its input.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "commands.h"
#include "platform/file_system.h"

namespace impasto::cli {

/// The set of files that a command reads. They are identified by device and inode, so neither a link nor a
/// different letter case hides one. A name that is not a file, such as a bundled model's, is ignored.
class ProtectedFiles {
 public:
  /// Adds a file, or a folder with everything below it.
  void add(const std::filesystem::path& file);
  /// `add_model` and `add_mesh` also add the side files that the file refers to, such as external weights.
  void add_model(const std::filesystem::path& file);
  void add_mesh(const std::filesystem::path& file);
  /// Adds the files that options have named.
  void add_sources(const Options& options);

  /// Returns whether writing to `output` would overwrite a protected file.
  bool contains(const std::filesystem::path& output);
  /// Throws if writing to `output` would overwrite a protected file.
  void check(const std::filesystem::path& output);

 private:
  void add_side_files();

  std::set<FileId> identities_;
  // The files whose side files are not yet added. Finding those means parsing the files again, so it is
  // deferred until an output turns out to exist.
  std::vector<std::filesystem::path> models_;
  std::vector<std::filesystem::path> meshes_;
};

}  // namespace impasto::cli
