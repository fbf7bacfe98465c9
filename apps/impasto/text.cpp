#include "text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "platform/console.h"

namespace impasto::cli {

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::optional<std::vector<double>> parse_numbers(std::string_view text, std::string_view separator) {
  std::vector<double> numbers;
  while (true) {
    const std::size_t end = text.find(separator);
    std::string_view word = text.substr(0, end);
    word.remove_prefix(std::min(word.find_first_not_of(" +"), word.size()));
    double number = 0;
    const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || rest != word.data() + word.size() || !std::isfinite(number)) return {};
    numbers.push_back(number);
    if (end == std::string_view::npos) return numbers;
    text.remove_prefix(end + separator.size());
  }
}

std::string quoted_names(std::span<const TensorInfo> tensors) {
  std::string names;
  for (const TensorInfo& tensor : tensors)
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", tensor.name);
  return names;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < ' ' || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

void log_message(std::string_view message) {
  write_text(stderr, fmt::format("impasto: {}\n", printable(message)));
}

}  // namespace impasto::cli
