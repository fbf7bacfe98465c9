// Selects the pictures of a folder to process, and assigns their output paths.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "commands.h"
#include "protected_files.h"

namespace impasto::cli {

struct FolderPlan {
  struct Task {
    std::filesystem::path input;
    std::filesystem::path output;
    /// The earlier outputs whose paths differ only in letter case, and so collide on a case-insensitive file
    /// system.
    std::vector<std::filesystem::path> case_variants;
  };

  std::vector<Task> tasks;
  std::vector<std::string> skipped;  ///< A message for each file or folder that is ignored.
  /// A message for each file or folder that cannot be read, or whose result would overwrite another file.
  std::vector<std::string> failures;
  std::int64_t done_before = 0;  ///< The number of pictures that `--skip-done` skips.
};

/// Walks the input folder recursively, and adds every entry to `inputs`. If `need_alpha` is set and
/// `--format` is not given, the results are PNG files.
FolderPlan plan_folder(const RunCommand& command, bool need_alpha, ProtectedFiles& inputs);

}  // namespace impasto::cli
