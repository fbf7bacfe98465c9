// Picture files. These functions are in the library `impasto_media`: the engine itself links no codec.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

struct Picture {
  /// Upright, as a frame: [height, width, channels] of uint8 or uint16. See frames.h.
  Tensor pixels;
  std::vector<std::byte> icc_profile;  ///< Empty if there is none.
};

/// Reads a PNG or JPEG file, whatever its name. Refuses one that is cut off or damaged.
Picture read_picture(const std::filesystem::path& file);

/// Throws if `write_picture` could not make this file, so that a caller can know before slow work.
void check_picture_output(const std::filesystem::path& file);

/// Writes PNG or JPEG, by the name's ending. The file appears whole or not at all.
/// Returns a line for each thing that the format could not hold, such as alpha.
std::vector<std::string> write_picture(const std::filesystem::path& file, const Picture& picture);

}  // namespace impasto
