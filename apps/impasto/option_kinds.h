// Helpers that add CLI11 options for each type of value, with validation.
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

constexpr double kMaxNumber = 1e9;

/// Parses and stores an option's text. Returns whether the text is valid.
using ValueParser = std::function<bool(const std::string&)>;

/// Adds an option with a custom parser. `form` names the value in the help, and `expected` describes the
/// valid values in the error message.
inline void add_parsed_option(CLI::App& app, const std::string& name, const std::string& form,
                              const std::string& help, const std::string& expected,
                              const ValueParser& parse) {
  const auto store = [=](const std::string& text) {
    if (!parse(text)) throw Error(fmt::format("{} takes {}, not '{}'", name, expected, text));
  };
  app.add_option_function<std::string>(name, store, help)->type_name(form);
}

/// Returns the enumerator whose name is `text`, ignoring case. `names` is in the order of the enumerators.
template <class Enum, std::size_t kCount>
std::optional<Enum> parse_enum(const std::array<std::string_view, kCount>& names, const std::string& text) {
  const auto found = std::ranges::find(names, lower_case(text));
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

template <class Enum, std::size_t kCount>
void add_choice(CLI::App& app, const std::string& name, const std::array<std::string_view, kCount>& names,
                Enum& choice, const std::string& help) {
  const std::string expected =
      fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
  add_parsed_option(app, name, name.starts_with('-') ? "NAME" : "", help, expected,
                    [names, &choice](const std::string& text) {
                      const std::optional<Enum> value = parse_enum<Enum>(names, text);
                      choice = value.value_or(choice);
                      return value.has_value();
                    });
}

inline bool is_count(double number, double max_value) {
  return number >= 1 && number <= max_value && number == std::floor(number);
}

/// Adds an option that takes an integer from 1 to `max_value`. `Count` is an integer type or an optional of
/// one.
template <class Count>
void add_count(CLI::App& app, const std::string& name, Count& count, int max_value, const std::string& help) {
  add_parsed_option(app, name, "N", help, fmt::format("a whole number from 1 to {}", max_value),
                    [&count, max_value](auto& text) {
                      const auto numbers = parse_numbers(text);
                      if (!numbers || numbers->size() != 1 || !is_count(numbers->front(), max_value))
                        return false;
                      count = static_cast<int>(numbers->front());
                      return true;
                    });
}

inline void add_positive(CLI::App& app, const std::string& name, const std::string& form,
                         const std::string& help, const std::function<void(double)>& store) {
  add_parsed_option(app, name, form, help, "a number above 0", [store](const std::string& text) {
    const auto numbers = parse_numbers(text);
    if (!numbers || numbers->size() != 1 || numbers->front() <= 0) return false;
    store(std::min(numbers->front(), kMaxNumber));
    return true;
  });
}

inline void add_size(CLI::App& app, std::optional<Size>& size, const std::string& name = "--size",
                     const std::string& help =
                         "The picture's size. The default is the declared size or 512x512, rounded up to one "
                         "that the model takes.") {
  add_parsed_option(app, name, "WxH", help, "a width and a height such as 1920x1080",
                    [&size](const std::string& text) {
                      const auto sides = parse_numbers(lower_case(text), "x");
                      const auto is_side = [](double side) { return is_count(side, kMaxNumber); };
                      if (!sides || sides->size() != 2 || !std::ranges::all_of(*sides, is_side)) return false;
                      size = {static_cast<std::int64_t>((*sides)[0]), static_cast<std::int64_t>((*sides)[1])};
                      return true;
                    });
}

inline void add_time(CLI::App& app, const std::string& name, const std::string& help,
                     const std::function<void(double)>& store) {
  add_parsed_option(app, name, "TIME", help, "seconds, M:S or H:M:S", [store](const std::string& text) {
    const auto parts = parse_numbers(text, ":");
    if (!parts || parts->size() > 3 || std::ranges::min(*parts) < 0) return false;
    store(std::accumulate(parts->begin(), parts->end(), 0.0,
                          [](double sum, double part) { return 60 * sum + part; }));
    return true;
  });
}

inline void add_fraction(CLI::App& app, const std::string& name, std::optional<double>& value,
                         double max_value, const std::string& help) {
  add_parsed_option(
      app, name, "F", help, fmt::format("a number from 0 to {}", max_value),
      [&value, max_value](const std::string& text) {
        const auto numbers = parse_numbers(text);
        if (numbers && numbers->size() == 1 && numbers->front() >= 0 && numbers->front() <= max_value)
          value = numbers->front();
        return value.has_value();
      });
}

}  // namespace impasto::cli
