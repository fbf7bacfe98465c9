// The inputs and outputs of a model that hold pictures.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

constexpr std::int64_t kMaxInputChannels = 32;

struct Port {
  std::string name;
  DataType type = DataType::Float32;
  bool has_batch = true;
  bool channels_last = false;
  std::int64_t channels = 0;  ///< Of each frame.
  Size size;                  ///< Sides that are left open are `TensorInfo::kAnySize`.
  /// Several frames lie along an axis of their own or, without one, along the channels.
  std::int64_t frames = 1;
  std::optional<std::int64_t> time_axis;

  /// In the shape of one frame.
  std::int64_t channel_axis() const { return int{has_batch} + (channels_last ? 2 : 0); }
  Shape shape(Size picture) const;
  Size size_in(const Shape& shape) const;
  /// Such as "NCHW".
  std::string layout() const;
};

/// The ways in which a declared input could take a grey, RGB or RGBA picture, the likeliest first.
std::vector<Port> input_ports(const TensorInfo& input);

/// Likewise, for several frames at once.
std::vector<Port> window_ports(const TensorInfo& input);

/// Likewise, for a picture and then spare channels up to at least the number `last`, counted from 1.
std::vector<Port> ports_with_spare_channels(const TensorInfo& input, std::int64_t last);

/// `output`, whose shape is the one that a picture of `size` at `input` gave it, if it is a picture too.
std::optional<Port> output_port(const TensorInfo& output, const Port& input, Size size);

/// For messages, such as "'x' [1, 3, 64, 64], 'y' [1]".
std::string listed(std::span<const TensorInfo> tensors);

/// A plane of a texture.
inline Port plane_port(DataType type, const Shape& shape) {
  return {"", type, /*has_batch=*/false, /*channels_last=*/true, shape[2], {shape[1], shape[0]}};
}

}  // namespace impasto
