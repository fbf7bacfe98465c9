#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.h"

namespace impasto {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::optional<std::vector<double>> split_numbers(std::string_view text, std::string_view separator) {
  std::vector<double> numbers;
  while (true) {
    text = trimmed(text);
    const std::size_t end = separator == " " ? text.find_first_of(kSpace) : text.find(separator);
    std::string_view word = trimmed(text.substr(0, end));
    if (word.starts_with('+')) word.remove_prefix(1);
    double number = 0;
    const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || rest != word.data() + word.size() || !std::isfinite(number)) return {};
    numbers.push_back(number);
    if (end == std::string_view::npos) return numbers;
    text.remove_prefix(end + separator.size());
  }
}

std::string utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path utf8_path(std::string_view text) try {
  return std::u8string(text.begin(), text.end());
} catch (const std::system_error&) {
  fail("the path {:?} is not UTF-8", text);
}

}  // namespace impasto
