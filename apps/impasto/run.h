// Declarations shared by the picture, folder and video modes of `impasto run`.
#pragma once

#include "commands.h"
#include "impasto/media.h"
#include "protected_files.h"

namespace impasto::cli {

/// A `RunCommand` with its model loaded, its device open, and the files that its options name read.
struct RunContext {
  const RunCommand& command;
  Model model;
  Device device;
  Options options;
  ProtectedFiles& inputs;
};

void run_folder(const RunContext& context);
void run_video(const RunContext& context);

/// Runs one video with a progress bar, and logs its notes and its result. Returns whether the video is
/// complete. `is_in_folder` keeps an incomplete one from taking the name by which `--skip-done` tells a
/// complete one.
bool run_one_video(const RunContext& context, const std::filesystem::path& input,
                   const std::filesystem::path& output, bool is_in_folder);
/// Throws if the command has an option that only a video heeds.
void refuse_video_options(const RunCommand& command);
/// Returns the first unused name of the form "out.partial.png", so that a truncated result neither overwrites
/// a complete one nor is mistaken for one.
std::filesystem::path partial_name(const std::filesystem::path& output);

Effect make_effect(const RunContext& context);
/// Runs one picture or animation, after resetting any recurrent state. Appends messages for the user to
/// `notes`.
Picture run_picture(const RunContext& context, Effect& effect, Picture picture,
                    std::vector<std::string>& notes);

/// Writes a picture's result, and returns a warning for each thing that the file does not preserve. If the
/// input was truncated, it writes to a name such as "out.partial.png" and then throws an error that says so.
std::vector<std::string> write_result(const std::filesystem::path& input, const std::filesystem::path& output,
                                      const Picture& result, std::optional<int> quality);

std::string to_string(Size size);

}  // namespace impasto::cli
