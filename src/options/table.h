#pragma once

#include "options/argument.h"

namespace impasto {

/// A row of the table, with what it does. A row has `store`, `numbers` or `flag`, or the last two.
struct OptionRow {
  OptionInfo info;
  /// Stores the value.
  void (*store)(Options& to, const OptionArgument& given) = nullptr;
  /// Points to the members that hold its numbers. One number that is given fills all of them.
  std::span<double> (*numbers)(Options& in) = nullptr;
  /// Points to the member that is its switch. Giving numbers turns that on.
  bool& (*flag)(Options& in) = nullptr;
  /// Hands a changed value to a running effect, which makes the option live.
  void (*update)(Effect& effect, const Options& changed) = nullptr;
  /// The member of `FrameOptions` by which a `Note` refers to it, if that has another name.
  std::string_view member;
};

std::span<const OptionRow> option_rows();
/// Refuses an unknown name.
const OptionRow& find_row(std::string_view name);

}  // namespace impasto
