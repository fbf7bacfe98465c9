#pragma once

#include <cstdint>

#include "impasto/textures.h"

namespace impasto {

struct FrameFormat {
  DataType type = DataType::UInt8;
  Size size;
  std::int64_t channels = 0;

  bool has_alpha() const { return channels % 2 == 0; }
  std::int64_t colours() const { return channels >= 3 ? 3 : 1; }
  bool operator==(const FrameFormat&) const = default;
};

bool is_frame(const Tensor& tensor);
/// Refuses a tensor that is not a frame.
void check_frame(const Tensor& tensor);
/// Likewise.
FrameFormat format_of(const Tensor& frame);

}  // namespace impasto
