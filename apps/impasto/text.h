// Values as the user types and reads them.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "impasto/tensor.h"

namespace impasto::cli {

std::string lower_case(std::string text);

/// The finite numbers between the separators, or nothing if `text` holds anything else.
std::optional<std::vector<double>> parse_numbers(std::string_view text, std::string_view separator = ",");

/// Such as "'image', 'mask'".
std::string quoted_names(std::span<const TensorInfo> tensors);

/// In the unit of `--memory`.
constexpr double kMegabyte = 1 << 20;

/// `text` with its control characters spelt out, so that a name from a file cannot break a line or steer the
/// terminal.
std::string printable(std::string_view text);

/// Writes one line to standard error.
void tell(std::string_view message);

}  // namespace impasto::cli
