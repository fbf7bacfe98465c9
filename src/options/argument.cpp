#include "options/argument.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "impasto/bundled.h"
#include "impasto/npy.h"

namespace impasto {
namespace {

/// Counts and sides are capped at this, which keeps their products far from overflow.
constexpr double kMaxCount = 1e9;

bool is_whole(double number, double min) {
  return number >= min && number <= kMaxCount && number == std::floor(number);
}

std::string_view separator_of(OptionType type) {
  return type == OptionType::Range                                  ? ".."
         : type == OptionType::Size || type == OptionType::OpenSize ? "x"
                                                                    : ",";
}

bool suits_type(OptionType type, const std::vector<double>& numbers) {
  switch (type) {
    case OptionType::Triple: return numbers.size() == 1 || numbers.size() == 3;
    case OptionType::Range: return numbers.size() == 2 && numbers[0] != numbers[1];
    case OptionType::Size: return numbers.size() == 2 && is_whole(numbers[0], 1) && is_whole(numbers[1], 1);
    case OptionType::OpenSize:
      return numbers.size() == 2 && is_whole(numbers[0], 0) && is_whole(numbers[1], 0) &&
             numbers[0] + numbers[1] > 0;
    default: return numbers.size() == 1;
  }
}

std::string describe_limits(const OptionInfo& option) {
  const auto [low, high] = option.limits;
  if (option.excludes_zero) return " above 0";
  if (std::isinf(low)) return "";
  return std::isinf(high) ? fmt::format(" from {:g} up", low) : fmt::format(" from {:g} to {:g}", low, high);
}

std::string describe_value(const OptionValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return fmt::format("'{}'", *text);
  if (const auto* given = std::get_if<Assignment>(&value))
    return fmt::format("a tensor for '{}'", given->key);
  if (std::holds_alternative<Model>(value)) return "a model";
  const auto& numbers = std::get<std::vector<double>>(value);
  return numbers.empty() || numbers.size() > 8 ? fmt::format("{} numbers", numbers.size())
                                               : fmt::format("{}", fmt::join(numbers, ", "));
}

Tensor tensor_of(std::span<const double> numbers) {
  Tensor tensor(DataType::Float64, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.values<double>().begin());
  return tensor;
}

}  // namespace

std::vector<std::string_view> choices_of(const OptionInfo& option) {
  std::vector<std::string_view> words;
  for (std::size_t start = 0; start < option.form.size(); start += words.back().size() + 1)
    words.push_back(option.form.substr(start, option.form.find('|', start) - start));
  return words;
}

std::string OptionArgument::expectation() const {
  switch (option_.type) {
    case OptionType::Switch: return "0 or 1";
    case OptionType::Number: return "a number" + describe_limits(option_);
    case OptionType::Triple: return "one or three numbers" + describe_limits(option_);
    case OptionType::Range: return "a range such as 0..1, -1..1 or 0..255";
    case OptionType::Size: return "a width and a height such as 1920x1080";
    case OptionType::OpenSize: return "a size such as 1920x1080, x1080 or 1920x";
    case OptionType::Choice: {
      const std::vector<std::string_view> words = choices_of(option_);
      return fmt::format("{} or {}", fmt::join(words.begin(), words.end() - 1, ", "), words.back());
    }
    case OptionType::Text: return "text";
    case OptionType::File:
    case OptionType::Model:
    case OptionType::Models: return "the name of a file";
    case OptionType::Assignment: break;
  }
  return option_.form.starts_with("N=") ? "N=VALUE for a channel after the picture's, as in 4=0.1"
                                        : std::string(option_.form);
}

void OptionArgument::refuse() const {
  fail("{} takes {}, not {}", options_.spelt(option_.name), expectation(), describe_value(value_));
}

std::vector<double> OptionArgument::numbers() const {
  std::optional<std::vector<double>> numbers;
  if (const auto* given = std::get_if<std::string>(&value_)) {
    std::string text = lower_case(*given);
    if (option_.type == OptionType::OpenSize && text.starts_with('x')) text.insert(0, 1, '0');
    if (option_.type == OptionType::OpenSize && text.ends_with('x')) text += '0';
    numbers = split_numbers(text, separator_of(option_.type));
  }
  if (const auto* given = std::get_if<std::vector<double>>(&value_)) numbers = *given;
  const auto is_allowed = [&](double number) {
    return std::isfinite(number) && number >= option_.limits.low && number <= option_.limits.high &&
           !(option_.excludes_zero && number == 0);
  };
  if (!numbers || !suits_type(option_.type, *numbers) || !std::ranges::all_of(*numbers, is_allowed)) refuse();
  return *numbers;
}

std::int64_t OptionArgument::count(double unit) const {
  return std::llround(std::ceil(std::min(number(), kMaxCount) * unit));
}

ValueRange OptionArgument::range() const {
  const std::vector<double> ends = numbers();
  return {ends[0], ends[1]};
}

Size OptionArgument::size() const {
  const std::vector<double> sides = numbers();
  return {std::llround(sides[0]), std::llround(sides[1])};
}

const std::string& OptionArgument::text() const {
  if (!std::holds_alternative<std::string>(value_)) refuse();
  return std::get<std::string>(value_);
}

std::size_t OptionArgument::choice_index() const {
  const std::vector<std::string_view> words = choices_of(option_);
  const auto found = std::ranges::find(words, lower_case(text()));
  if (found == words.end()) refuse();
  return found - words.begin();
}

std::filesystem::path OptionArgument::file() const {
  return options_.sources_.emplace_back(Options::Source{utf8_path(text())}).file;
}

std::string OptionArgument::model_name() const { return std::holds_alternative<Model>(value_) ? "" : text(); }

Model OptionArgument::model() const {
  if (const auto* loaded = std::get_if<Model>(&value_)) return *loaded;
  options_.sources_.push_back({text(), /*is_model=*/true});
  return load_model(text());
}

Tensor OptionArgument::read_value(const std::string& text) const {
  if (const std::optional<std::vector<double>> numbers = split_numbers(text, ",")) return tensor_of(*numbers);
  options_.sources_.push_back({text});
  if (lower_case(text).ends_with(".npy")) return read_npy(text);
  if (!options_.read_picture_)
    fail("'{}' is neither numbers nor a .npy file; this library reads no picture files, so give the pixels",
         text);
  return options_.read_picture_(text);
}

std::vector<Assignment> OptionArgument::assignments() const {
  if (const auto* given = std::get_if<Assignment>(&value_))
    return {{given->key, given->value.converted(given->value.type())}};
  if (const auto* text = std::get_if<std::string>(&value_)) {
    const std::size_t sign = text->find('=');
    if (sign == std::string::npos) refuse();
    return {{text->substr(0, sign), read_value(text->substr(sign + 1))}};
  }
  if (std::holds_alternative<Model>(value_)) refuse();
  const std::span pairs = std::get<std::vector<double>>(value_);
  if (pairs.size() % 2 != 0) refuse();
  std::vector<Assignment> all;
  for (std::size_t i = 0; i < pairs.size(); i += 2)
    all.push_back({fmt::to_string(pairs[i]), tensor_of(pairs.subspan(i + 1, 1))});
  return all;
}

std::map<std::int64_t, Tensor> OptionArgument::channels() const {
  std::map<std::int64_t, Tensor> channels;
  for (const auto& [key, value] : assignments()) {
    const std::optional<std::vector<double>> number = split_numbers(key, ",");
    if (!number || number->size() != 1 || !is_whole(number->front(), 2)) refuse();
    channels[std::llround(number->front())] = value;
  }
  return channels;
}

}  // namespace impasto
