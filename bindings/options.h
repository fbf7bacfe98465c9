// Options by name, so that every binding has the same ones. docs/bindings.md lists them.
#pragma once

#include <variant>

#include "impasto/effects.h"

namespace impasto::bindings {

/// A switch is the number 0 or 1.
using OptionValue = std::variant<std::vector<double>, std::string>;

struct Options {
  /// Refuses an unknown name, and a value of the wrong kind.
  void set(std::string_view name, const OptionValue& value);
  /// Also refuses one that is not in `effects.settings`.
  void set_live(std::string_view name, const OptionValue& value);

  SessionOptions session;
  FrameOptions frames;
  EffectOptions effects;
};

enum class OptionKind : std::uint8_t { Switch, Numbers, Text };

std::vector<std::pair<std::string_view, OptionKind>> option_names();

}  // namespace impasto::bindings
