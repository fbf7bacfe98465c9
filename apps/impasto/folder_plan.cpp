#include "folder_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "impasto/error.h"
#include "impasto/media.h"
#include "platform/file_system.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {
namespace {

namespace fs = std::filesystem;

bool is_gif(const fs::path& file) { return lower_case(file.extension().string()) == ".gif"; }

bool is_animated_gif(const fs::path& file) {
  return is_gif(file) && !read_whole_picture(file).animation.later_frames.empty();
}

class FolderPlanner {
 public:
  FolderPlanner(const RunCommand& command, ProtectedFiles& inputs) : command_(command), inputs_(inputs) {}

  /// `extension` applies to all pictures or to all videos. The others keep their own format.
  FolderPlan plan(const std::string& extension, const std::function<bool()>& needs_alpha) && {
    walk(command_.input);
    if (files_.empty()) {
      throw Error(plan_.failures.empty()
                      ? fmt::format("{} holds no pictures or videos", command_.input.string())
                      : plan_.failures.front());
    }
    if (std::ranges::none_of(files_, &Entry::is_video)) refuse_video_options(command_);
    const bool is_for_videos = has_video_ending("a" + extension);
    const bool has_pictures = !std::ranges::all_of(files_, &Entry::is_video);
    const bool makes_png = (extension.empty() || is_for_videos) && has_pictures && needs_alpha();
    for (Entry& file : files_) {
      file.is_reformatted = !extension.empty() && file.is_video == is_for_videos;
      if (file.is_reformatted) file.extension = extension;
      if (makes_png && !file.is_video) file.extension = ".png";
    }
    // Files whose names do not change get the first claim to those output names.
    std::ranges::stable_partition(files_, [](const Entry& each) {
      return !each.is_reformatted && each.file.extension() == each.extension;
    });
    for (const Entry& file : files_) add_task(file);
    return std::move(plan_);
  }

 private:
  struct Entry {
    fs::path file;
    std::string extension;  ///< The file extension of the result.
    bool is_video = false;
    bool is_reformatted = false;  ///< Whether `--format` has chosen the extension.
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
    if (has_video_ending(file) || is_animated_gif(file))
      return files_.push_back({file, file.extension().string(), /*is_video=*/true});
    std::optional<std::string> extension = picture_ending_for(file);
    if (!extension) return skip(file, "not a picture or a video");
    if (command_.video.fps) return skip(file, "a picture, which has no frame rate");
    files_.push_back({file, std::move(*extension)});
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

  fs::path output_for(const Entry& input) const {
    const fs::path mirrored = command_.output / input.file.lexically_relative(command_.input);
    if (mirrored.extension() == input.extension) return fs::path(mirrored);
    const fs::path replaced = fs::path(mirrored).replace_extension(input.extension);
    // A suffix that is not a picture extension, as in "scan.001", distinguishes pictures, so it is kept.
    const bool replaces = (has_picture_ending(mirrored) || has_video_ending(mirrored) || is_gif(mirrored)) &&
                          (input.is_reformatted || !owners_.contains(resolved(replaced)));
    return replaces ? replaced : fs::path(mirrored) += input.extension;
  }

  void add_task(const Entry& input) {
    const fs::path output = output_for(input);
    const auto refuse = [&](const std::string& overwritten) {
      plan_.failures.push_back(fmt::format("cannot write {} for {}: that would replace {}", output.string(),
                                           input.file.string(), overwritten));
    };
    std::error_code missing;
    if (const auto [owner, is_free] = owners_.emplace(resolved(output), input.file); !is_free) {
      refuse("the result of " + owner->second.string());
    } else if ((command_.skip_done || command_.resumes) && fs::exists(output, missing)) {
      ++plan_.done_before;
    } else if (inputs_.contains(output)) {
      refuse("a file that could be an input; choose an output folder outside the input, or add --skip-done");
    } else {
      std::vector<fs::path>& case_variants = by_lower_case_[lower_case(output.string())];
      (input.is_video ? plan_.videos : plan_.pictures).push_back({input.file, output, case_variants});
      case_variants.push_back(output);
    }
  }

  const RunCommand& command_;
  ProtectedFiles& inputs_;
  std::vector<Entry> files_;
  std::map<fs::path, fs::path> owners_;  ///< Maps each output path to the file that has claimed it.
  std::map<std::string, std::vector<fs::path>> by_lower_case_;
  FolderPlan plan_;
};

}  // namespace

FolderPlan plan_folder(const RunCommand& command, const std::function<bool()>& needs_alpha,
                       ProtectedFiles& inputs) {
  const std::string& format = command.format;
  const std::string extension = format.empty() || format[0] == '.' ? format : "." + format;
  if (!format.empty() && !has_picture_ending("a" + extension) && !has_video_ending("a" + extension))
    throw Error(fmt::format("--format takes the ending of a picture or a video, such as png or mkv, not '{}'",
                            format));
  if (fs::exists(command.output)
          ? !fs::is_directory(command.output)
          : has_picture_ending(command.output) || has_video_ending(command.output) || command.output == "-") {
    throw Error(
        fmt::format("the input is a folder, so the output must be one, and not {}", command.output.string()));
  }
  return FolderPlanner(command, inputs).plan(extension, needs_alpha);
}

}  // namespace impasto::cli
