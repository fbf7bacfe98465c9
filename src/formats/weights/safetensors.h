// Reads the safetensors format: the length of a JSON header, that header, and the tensors' bytes.
#pragma once

#include "formats/weights/state_dict.h"

namespace impasto::weights {

bool looks_like_safetensors(std::string_view start);
StateDict parse_safetensors(std::string_view file);

}  // namespace impasto::weights
