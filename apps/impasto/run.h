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
