// What the kinds of `impasto run` share.
#pragma once

#include "commands.h"
#include "impasto/media.h"
#include "protected_files.h"

namespace impasto::cli {

/// A command with its model loaded, its device open, and the files of its options read.
struct Run {
  const RunCommand& command;
  Model model;
  Device device;
  Options options;
  ProtectedFiles& inputs;
};

void run_folder(const Run& run);
void run_video(const Run& run);

Effect make_effect(const Run& run);
/// Runs a picture or an animation that stands alone: a recurrent model starts afresh. Adds what the user
/// should know to `remarks`.
Picture run_picture(const Run& run, Effect& session, Picture picture, std::vector<std::string>& remarks);

/// Writes a picture's result, and gives a line for each thing that is left out. That of a picture that is cut
/// off gets a name of its own, such as "out.partial.png", and then this throws an error that says so.
std::vector<std::string> write_result(const std::filesystem::path& input, const std::filesystem::path& output,
                                      const Picture& result, std::optional<int> quality);

std::string to_string(Size size);

}  // namespace impasto::cli
