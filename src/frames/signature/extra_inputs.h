// The inputs of a model beside the one that takes the frame.
#pragma once

#include <optional>

#include "frames/signature/port.h"

namespace impasto {

struct ExtraInput {
  std::string name;
  Tensor value;               ///< Of the input's type and shape, or a frame if there is a port.
  std::optional<Port> port;   ///< Where a frame goes in.
  bool follows_frame = true;  ///< Whether that frame runs at the main one's size, and not at `port->size`.
  bool is_default = false;    ///< Whether the value is ours, and not the user's.

  /// Whether it is a picture that the user has not given. Black stands in for it while the model is examined.
  bool is_missing() const { return is_default && port; }

  Size size_beside(Size main) const { return follows_frame ? main : port->size; }
};

/// With its channels left open, an input is a picture only if it is given one.
bool wants_picture(const TensorInfo& input);
[[noreturn]] void fail_for_picture(const std::string& input);

/// Gives the end of an error message that names the inputs with default values, any of which may be its
/// cause. It is empty if there are none.
std::string defaults_in(std::span<const ExtraInput> extras);

/// Makes what the user gave, or a default if `given` is null, into a value for `input`.
ExtraInput make_extra_input(const TensorInfo& input, const Tensor* given, const Port& main);

}  // namespace impasto
