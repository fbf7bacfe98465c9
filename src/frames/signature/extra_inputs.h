// The inputs of a model that take neither a frame nor recurrent state.
#pragma once

#include <optional>

#include "frames/signature/port.h"

namespace impasto {

struct ExtraInput {
  std::string name;
  /// A tensor of the input's type and shape or, if `port` is set, an image in the form of a frame.
  Tensor value;
  std::optional<ImagePort> port;  ///< The input's layout, if it takes an image.
  /// Whether the image is resized to the main frame's size rather than to `port->size`.
  bool follows_frame = true;
  bool is_default = false;  ///< Whether the value is a default, because the user gave none.

  /// Returns whether the input needs an image that the user has not given. A black image stands in for it
  /// while the model is analysed.
  bool is_missing() const { return is_default && port; }

  Size size_for(Size main) const { return follows_frame ? main : port->size; }
};

/// Returns whether the input's declared shape can only be that of a batched image. An input with a dynamic
/// channel axis is treated as an image only if it is given one.
bool requires_picture(const TensorInfo& input);
[[noreturn]] void fail_for_missing_picture(const std::string& input);

/// Returns a suffix for an error message that lists the inputs with default values, any of which may have
/// caused the error. It is empty if there are none.
std::string describe_defaults(std::span<const ExtraInput> extras);

/// Converts the user's value, or a default if `given` is null, to a value for `input`.
ExtraInput make_extra_input(const TensorInfo& input, const Tensor* given, const ImagePort& main);

}  // namespace impasto
