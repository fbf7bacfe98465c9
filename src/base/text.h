#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace impasto {

/// Of ASCII letters.
std::string lower_case(std::string_view text);
/// Without white space at its ends.
std::string_view trimmed(std::string_view text);
/// The finite numbers between the separators, or nothing if `text` holds anything else. A separator of " "
/// is any white space.
std::optional<std::vector<double>> split_numbers(std::string_view text, std::string_view separator);

}  // namespace impasto
