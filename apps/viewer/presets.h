#pragma once

#include <filesystem>

#include "osc.h"

namespace impasto::viewer {

// A file of presets is JSON: {"version": 1, "presets": {"1": [["/hue", [0.2]], ...], ...}}. It is read anew
// for each use, so it may be edited meanwhile. One that cannot be read is never overwritten.

std::vector<Message> load_preset(const std::filesystem::path& file, int number);
void save_preset(const std::filesystem::path& file, int number, const std::vector<Message>& messages);

}  // namespace impasto::viewer
