#include "folder_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "impasto/error.h"
#include "impasto/media.h"
#include "platform/file_system.h"
#include "text.h"

namespace impasto::cli {
namespace {

namespace fs = std::filesystem;

class FolderPlanner {
 public:
  FolderPlanner(const RunCommand& command, ProtectedFiles& inputs) : command_(command), inputs_(inputs) {}

  /// `extension` applies to all results. If it is empty, each result keeps its picture's format.
  FolderPlan plan(const std::string& extension) && {
    walk(command_.input);
    if (pictures_.empty()) {
      throw Error(plan_.failures.empty()
                      ? fmt::format("{} holds no PNG, JPEG or WebP files", command_.input.string())
                      : plan_.failures.front());
    }
    if (!extension.empty()) {
      for (InputPicture& picture : pictures_) picture.extension = extension;
    }
    // Pictures whose file names do not change get the first claim to those output names.
    if (command_.format.empty()) {
      std::ranges::stable_partition(
          pictures_, [](const InputPicture& each) { return each.file.extension() == each.extension; });
    }
    for (const InputPicture& picture : pictures_) add_task(picture);
    return std::move(plan_);
  }

 private:
  struct InputPicture {
    fs::path file;
    std::string extension;  ///< The file extension of the picture's result.
  };

  void walk(const fs::path& folder) {
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
      entries.push_back(entry->path());
    if (error)
      plan_.failures.push_back(
          fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
    std::ranges::sort(entries);
    for (const fs::path& entry : entries) visit(entry);
  }

  void visit(const fs::path& entry) {
    // A symlink may point outside the input folder, so its target is protected separately.
    inputs_.add(entry);
    std::error_code error;
    const fs::file_status status = fs::status(entry, error);
    if (entry.filename().string().starts_with('.')) return skip(entry, "hidden");
    if (fs::is_other(status)) return skip(entry, "not a regular file");
    if (status.type() == fs::file_type::not_found && !has_picture_ending(entry))
      return skip(entry, "a link to nothing");
    if (!fs::is_directory(status)) return visit_file(entry);
    if (is_same_file(entry, command_.output)) {
      protect_links_in(entry);
      return skip(entry, "the output folder");
    }
    is_link(entry) ? skip(entry, "a link to a folder") : walk(entry);
  }

  void visit_file(const fs::path& file) try {
    if (std::optional<std::string> extension = picture_ending_for(file))
      return pictures_.push_back({file, std::move(*extension)});
    skip(file, "not a PNG, JPEG or WebP picture");
  } catch (const Error& error) {
    plan_.failures.emplace_back(error.what());
  }

  void protect_links_in(const fs::path& folder) {
    std::error_code error;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
         end;
         !error && entry != end; entry.increment(error))
      inputs_.add(entry->path());
  }

  void skip(const fs::path& entry, std::string_view reason) {
    plan_.skipped.push_back(fmt::format("skipped {}: it is {}", entry.string(), reason));
  }

  fs::path output_for(const InputPicture& picture) const {
    const fs::path mirrored = command_.output / picture.file.lexically_relative(command_.input);
    if (mirrored.extension() == picture.extension) return fs::path(mirrored);
    const fs::path replaced = fs::path(mirrored).replace_extension(picture.extension);
    // A suffix that is not a picture extension, as in "scan.001", distinguishes pictures, so it is kept.
    const bool replaces =
        has_picture_ending(mirrored) && (!command_.format.empty() || !owners_.contains(resolved(replaced)));
    return replaces ? replaced : fs::path(mirrored) += picture.extension;
  }

  void add_task(const InputPicture& picture) {
    const fs::path output = output_for(picture);
    const auto refuse = [&](const std::string& overwritten) {
      plan_.failures.push_back(fmt::format("cannot write {} for {}: that would replace {}", output.string(),
                                           picture.file.string(), overwritten));
    };
    std::error_code missing;
    if (const auto [owner, is_free] = owners_.emplace(resolved(output), picture.file); !is_free) {
      refuse("the result of " + owner->second.string());
    } else if (command_.skip_done && fs::exists(output, missing)) {
      ++plan_.done_before;
    } else if (inputs_.contains(output)) {
      refuse("a file that could be an input; choose an output folder outside the input, or add --skip-done");
    } else {
      std::vector<fs::path>& case_variants = by_lower_case_[lower_case(output.string())];
      plan_.tasks.push_back({picture.file, output, case_variants});
      case_variants.push_back(output);
    }
  }

  const RunCommand& command_;
  ProtectedFiles& inputs_;
  std::vector<InputPicture> pictures_;
  std::map<fs::path, fs::path> owners_;  ///< Maps each output path to the picture that has claimed it.
  std::map<std::string, std::vector<fs::path>> by_lower_case_;
  FolderPlan plan_;
};

}  // namespace

FolderPlan plan_folder(const RunCommand& command, bool need_alpha, ProtectedFiles& inputs) {
  const std::string& format = command.format;
  const std::string extension = format.empty()     ? (need_alpha ? ".png" : "")
                                : format[0] == '.' ? format
                                                   : "." + format;
  if (!format.empty() && !has_picture_ending("a" + extension))
    throw Error(fmt::format("--format takes png, jpg or webp, not '{}'", format));
  if (fs::exists(command.output) ? !fs::is_directory(command.output)
                                 : has_picture_ending(command.output) || command.output == "-") {
    throw Error(
        fmt::format("the input is a folder, so the output must be one, and not {}", command.output.string()));
  }
  return FolderPlanner(command, inputs).plan(extension);
}

}  // namespace impasto::cli
