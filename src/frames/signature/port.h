// Describes the inputs and outputs of a model that hold images, and infers their layouts from their shapes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "impasto/textures.h"

namespace impasto {

constexpr std::int64_t kMaxInputChannels = 32;

/// The name, element type and layout of a tensor that holds an image, or several frames of one size.
struct ImagePort {
  std::string name;
  DataType type = DataType::Float32;
  bool has_batch = true;
  bool channels_last = false;
  std::int64_t channels = 0;  ///< The number of channels per frame.
  Size size;                  ///< The image size, with `TensorInfo::kAnySize` for a dynamic axis.
  /// The number of frames. They lie along `time_axis` if it is set, and are otherwise stacked along the
  /// channels.
  std::int64_t frames = 1;
  std::optional<std::int64_t> time_axis;

  /// Returns the index of the channel axis in the shape of one frame, which has no time axis.
  std::int64_t channel_axis() const { return int{has_batch} + (channels_last ? 2 : 0); }
  Shape shape(Size picture) const;
  Size size_in(const Shape& shape) const;
  /// Returns the layout's name, such as "NCHW".
  std::string layout() const;
};

/// Returns the layouts in which a declared input could take one grey, RGB or RGBA image, the most likely
/// first.
std::vector<ImagePort> input_ports(const TensorInfo& input);

/// Returns the layouts in which a declared input could take several frames at once, the most likely first.
std::vector<ImagePort> multi_frame_ports(const TensorInfo& input);

/// Returns the layout, if there is one, in which a declared input could take an image followed by spare
/// channels, with at least `last` channels in all.
std::vector<ImagePort> ports_with_spare_channels(const TensorInfo& input, std::int64_t last);

/// Returns the layout of `output`, or nothing if it is not an image. Its shape must be the one that results
/// from an image of `size` at `input`.
std::optional<ImagePort> output_port(const TensorInfo& output, const ImagePort& input, Size size);

/// Formats tensors for a message, as in "'x' [1, 3, 64, 64], 'y' [1]".
std::string describe_tensors(std::span<const TensorInfo> tensors);

/// Returns the layout of a texture's plane, whose shape is [rows, columns, samples].
inline ImagePort plane_port(DataType type, const Shape& shape) {
  return {"", type, /*has_batch=*/false, /*channels_last=*/true, shape[2], {shape[1], shape[0]}};
}

}  // namespace impasto
