// The inputs and outputs of a model that hold pictures.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frames/frame.h"

namespace impasto {

struct Port {
  std::string name;
  DataType type = DataType::Float32;
  bool has_batch = true;
  bool channels_last = false;
  std::int64_t channels = 0;
  Size size;  ///< Sides that are left open are `TensorInfo::kAnySize`.

  Shape shape(Size picture) const;
  Size size_in(const Shape& shape) const;
  /// Such as "NCHW".
  std::string layout() const;
};

/// The ways in which a declared input could take a grey, RGB or RGBA picture, the likeliest first.
std::vector<Port> input_ports(const TensorInfo& input);

/// `output`, whose shape is the one that a picture of `size` gave it, if it is a picture too.
std::optional<Port> output_port(const TensorInfo& output, Size size);

}  // namespace impasto
