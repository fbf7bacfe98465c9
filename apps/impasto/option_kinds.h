// The kinds of value that options take.
#pragma once

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "impasto/error.h"
#include "impasto/frames.h"
#include "text.h"

namespace impasto::cli {

constexpr double kLargestNumber = 1e9;

/// Takes an option's text, and says whether it made sense.
using Reader = std::function<bool(const std::string&)>;

/// An option that is refused in our own words: `expected` says what it takes.
inline void add_value(CLI::App& app, const std::string& name, const std::string& form,
                      const std::string& help, const std::string& expected, const Reader& read) {
  const auto take = [=](const std::string& text) {
    if (!read(text)) throw Error(fmt::format("{} takes {}, not '{}'", name, expected, text));
  };
  app.add_option_function<std::string>(name, take, help)->type_name(form);
}

/// The value of an enumeration whose names these are, in any letter case.
template <class Enum, std::size_t kCount>
std::optional<Enum> named_value(const std::array<std::string_view, kCount>& names, const std::string& text) {
  const auto found = std::ranges::find(names, lower_case(text));
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

template <class Enum, std::size_t kCount>
void add_choice(CLI::App& app, const std::string& name, const std::array<std::string_view, kCount>& names,
                Enum& choice, const std::string& help) {
  const std::string expected =
      fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
  add_value(app, name, name.starts_with('-') ? "NAME" : "", help, expected,
            [names, &choice](const std::string& text) {
              const std::optional<Enum> value = named_value<Enum>(names, text);
              choice = value.value_or(choice);
              return value.has_value();
            });
}

inline bool is_count(double number, double most) {
  return number >= 1 && number <= most && number == std::floor(number);
}

/// `Count` is an integer, or an optional one.
template <class Count>
void add_count(CLI::App& app, const std::string& name, Count& count, int most, const std::string& help) {
  add_value(app, name, "N", help, fmt::format("a whole number from 1 to {}", most),
            [&count, most](auto& text) {
              const auto numbers = parse_numbers(text);
              if (!numbers || numbers->size() != 1 || !is_count(numbers->front(), most)) return false;
              count = static_cast<int>(numbers->front());
              return true;
            });
}

inline void add_positive(CLI::App& app, const std::string& name, const std::string& form,
                         const std::string& help, const std::function<void(double)>& take) {
  add_value(app, name, form, help, "a number above 0", [take](const std::string& text) {
    const auto numbers = parse_numbers(text);
    if (!numbers || numbers->size() != 1 || numbers->front() <= 0) return false;
    take(std::min(numbers->front(), kLargestNumber));
    return true;
  });
}

inline void add_size(CLI::App& app, std::optional<Size>& size, const std::string& name = "--size",
                     const std::string& help = "The picture's size (default: the declared one, or 512x512)") {
  add_value(app, name, "WxH", help, "a width and a height such as 1920x1080",
            [&size](const std::string& text) {
              const auto sides = parse_numbers(lower_case(text), "x");
              const auto is_side = [](double side) { return is_count(side, kLargestNumber); };
              if (!sides || sides->size() != 2 || !std::ranges::all_of(*sides, is_side)) return false;
              size = {static_cast<std::int64_t>((*sides)[0]), static_cast<std::int64_t>((*sides)[1])};
              return true;
            });
}

inline void add_time(CLI::App& app, const std::string& name, const std::string& help,
                     const std::function<void(double)>& take) {
  add_value(app, name, "TIME", help, "seconds, M:S or H:M:S", [take](const std::string& text) {
    const auto parts = parse_numbers(text, ":");
    if (!parts || parts->size() > 3 || std::ranges::min(*parts) < 0) return false;
    take(std::accumulate(parts->begin(), parts->end(), 0.0,
                         [](double sum, double part) { return 60 * sum + part; }));
    return true;
  });
}

inline void add_fraction(CLI::App& app, const std::string& name, std::optional<double>& value, double most,
                         const std::string& help) {
  add_value(app, name, "F", help, fmt::format("a number from 0 to {}", most),
            [&value, most](const std::string& text) {
              const auto numbers = parse_numbers(text);
              if (numbers && numbers->size() == 1 && numbers->front() >= 0 && numbers->front() <= most)
                value = numbers->front();
              return value.has_value();
            });
}

}  // namespace impasto::cli
