// Selects the pictures and videos of a folder to process, and assigns their output paths.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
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

  std::vector<Task> pictures;
  std::vector<Task> videos;
  std::vector<std::string> skipped;  ///< A message for each file or folder that is ignored.
  /// A message for each file or folder that cannot be read, or whose result would overwrite another file.
  std::vector<std::string> failures;
  std::int64_t done_before = 0;  ///< The number of files that `--skip-done` or `--resume` skips.
};

/// Walks the input folder recursively, and adds every entry to `inputs`. It calls `needs_alpha` if there are
/// pictures and `--format` names none for them. If that returns true, their results are PNG files.
FolderPlan plan_folder(const RunCommand& command, const std::function<bool()>& needs_alpha,
                       ProtectedFiles& inputs);

}  // namespace impasto::cli
