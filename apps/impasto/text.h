// Parses and formats command-line text, and logs messages.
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

/// Parses a list of finite numbers. Returns nullopt if `text` contains anything else.
std::optional<std::vector<double>> parse_numbers(std::string_view text, std::string_view separator = ",");

/// Returns the tensors' names in the form "'image', 'mask'".
std::string quoted_names(std::span<const TensorInfo> tensors);

/// The number of bytes in a megabyte, as `--memory` counts them.
constexpr double kMegabyte = 1 << 20;

/// Returns `text` with its control characters escaped, so that a name from a file cannot inject line breaks
/// or terminal escape sequences.
std::string printable(std::string_view text);

/// Writes one line to standard error, prefixed with the program's name.
void log_message(std::string_view message);

}  // namespace impasto::cli
