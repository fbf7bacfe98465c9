// Reads the files of `torch.save`: the zip archive that it has written since PyTorch 1.6, and the legacy
// format, which is a series of pickles followed by the storages.
#pragma once

#include "formats/weights/state_dict.h"

namespace impasto::weights {

bool looks_like_pytorch(std::string_view start);
StateDict parse_pytorch(std::string_view file);

}  // namespace impasto::weights
