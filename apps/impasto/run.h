// What the kinds of `impasto run` share.
#pragma once

#include "commands.h"
#include "impasto/media.h"

namespace impasto::cli {

/// A command with its model loaded, its device open, and the files of its options read.
struct Run {
  const RunCommand& command;
  Model model;
  Device device;
  FrameOptions options;
  EffectOptions effects;
};

void run_folder(const Run& run);
void run_video(const Run& run);

Effect make_effect(const Run& run);
/// A picture that stands alone: a recurrent model starts afresh. Adds what the user should know to `remarks`.
Picture run_picture(const Run& run, Effect& session, Picture picture, std::vector<std::string>& remarks);

void refuse_to_overwrite(const std::filesystem::path& source, const std::filesystem::path& output);
/// With the flag that changes it.
std::string with_flag(const Note& note);
std::string to_string(Size size);

}  // namespace impasto::cli
