// No command writes over a file that could be its input.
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

/// The files that a command reads. They are told apart by device and inode, so neither a link nor another
/// letter case hides one. A name that stands for no file, such as a bundled model's, is ignored.
class ProtectedFiles {
 public:
  /// A folder protects all that lies below it.
  void add(const std::filesystem::path& file);
  /// These two add the side files too.
  void add_model(const std::filesystem::path& file);
  void add_mesh(const std::filesystem::path& file);
  /// Adds the files that options have named.
  void add_sources(const Options& options);

  /// Tells whether writing to `output` would replace one of the files.
  bool contains(const std::filesystem::path& output);
  /// Throws if it would.
  void check(const std::filesystem::path& output);

 private:
  void add_side_files();

  std::set<FileId> identities_;
  // Finding side files means reading these again, which waits until an output turns out to exist.
  std::vector<std::filesystem::path> models_;
  std::vector<std::filesystem::path> meshes_;
};

}  // namespace impasto::cli
