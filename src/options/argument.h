#pragma once

#include "impasto/options.h"

namespace impasto {

/// A value that the user gave for an option. It converts to what the option's row takes, or refuses with a
/// message that says what that is.
class OptionArgument {
 public:
  /// All three must outlive it. Files that are read are added to the sources of `options`.
  OptionArgument(Options& options, const OptionInfo& option, const OptionValue& value)
      : options_(options), option_(option), value_(value) {}

  /// Gives as many numbers as the option's type has, each within its limits.
  std::vector<double> numbers() const;
  double number() const { return numbers()[0]; }
  /// Gives the number in this unit, rounded up.
  std::int64_t count(double unit = 1) const;
  bool is_on() const { return number() != 0; }
  ValueRange range() const;
  Size size() const;

  const std::string& text() const;
  /// Gives the place of the word among the option's choices, which are in the order of the enumeration.
  template <class Enum>
  Enum choice() const {
    return static_cast<Enum>(choice_index());
  }

  std::filesystem::path file() const;
  Model model() const;
  /// Gives the text that names the model, which is empty for one that was given already loaded.
  std::string model_name() const;
  /// Numbers stand for pairs of a key and one value.
  std::vector<Assignment> assignments() const;
  /// Gives assignments whose keys are the numbers of channels.
  std::map<std::int64_t, Tensor> channels() const;
  /// Reads the right side of an assignment: numbers with commas between them, a .npy file or a picture.
  Tensor read_value(const std::string& text) const;

 private:
  std::size_t choice_index() const;
  std::string expectation() const;
  [[noreturn]] void refuse() const;

  Options& options_;
  const OptionInfo& option_;
  const OptionValue& value_;
};

/// Gives the words of an option of the type `Choice`.
std::vector<std::string_view> choices_of(const OptionInfo& option);

}  // namespace impasto
