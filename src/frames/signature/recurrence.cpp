#include "frames/signature/recurrence.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "frames/signature/extra_inputs.h"

namespace impasto {
namespace {

using Words = std::vector<std::string>;

/// In lower case. "r1i" has three, and so has "newHiddenState".
Words words_of(const std::string& name) {
  Words words;
  unsigned char before = ' ';
  for (const unsigned char letter : name) {
    const bool continues =
        std::isdigit(letter) != 0
            ? std::isdigit(before) != 0
            : std::isalpha(before) != 0 && (std::isupper(letter) == 0 || std::isupper(before) != 0);
    before = letter;
    if (std::isalnum(letter) == 0) continue;
    if (!continues) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(letter));
  }
  return words;
}

/// Without the words that tell a state's two ends apart.
Words stem_of(const std::string& name) {
  constexpr auto kEnds =
      std::to_array<std::string_view>({"i", "in", "input", "last", "new", "next", "o", "old", "out", "output",
                                       "past", "present", "prev", "previous", "updated"});
  Words words = words_of(name);
  std::erase_if(words, [&](const std::string& word) { return std::ranges::count(kEnds, word) > 0; });
  return words;
}

/// As far as their declarations tell. An input may be declared as the single zero that it starts from.
bool could_feed(const TensorInfo& output, const TensorInfo& input) {
  const auto agree = [](std::int64_t given, std::int64_t taken) {
    return given < 0 || taken <= 1 || given == taken;
  };
  return (!output.has_type || output.type == input.type) &&
         (!output.has_shape || !input.has_shape || std::ranges::equal(output.shape, input.shape, agree));
}

/// A lone number is a setting, and a picture the user's to give, unless its name says otherwise.
bool could_be_state(const TensorInfo& input) {
  return sounds_recurrent(input.name) || (input.shape.size() >= 3 && !wants_picture(input));
}

}  // namespace

Shape Recurrence::first_shape(Size picture, double scale) const {
  Shape shape = input.has_shape ? input.shape : Shape(4, 1);
  if (shape.size() == 4 && scale > 0) {
    const int rows = shape[3] != TensorInfo::kAnySize && shape[1] == TensorInfo::kAnySize ? 1 : 2;
    for (const auto& [axis, side] : {std::pair(rows, picture.height), std::pair(rows + 1, picture.width)}) {
      if (shape[axis] == TensorInfo::kAnySize)
        shape[axis] = std::llround(std::ceil(static_cast<double>(side) * scale));
    }
  }
  std::ranges::replace(shape, TensorInfo::kAnySize, 1);
  return shape;
}

bool sounds_recurrent(const std::string& name) {
  constexpr auto kHints =
      std::to_array<std::string_view>({"cache", "cell", "hidden", "last", "mem", "memory", "past", "prev",
                                       "previous", "r", "rec", "recurrent", "state", "states"});
  return std::ranges::any_of(words_of(name),
                             [&](const std::string& word) { return std::ranges::count(kHints, word) > 0; });
}

std::vector<Recurrence> find_recurrences(std::span<const TensorInfo> inputs,
                                         std::span<const TensorInfo> outputs) {
  std::vector<Recurrence> found;
  std::vector<TensorInfo> spare(outputs.begin(), outputs.end());
  std::vector<TensorInfo> unpaired;
  for (const TensorInfo& input : inputs) {
    const auto namesake = std::ranges::find_if(spare, [&](const TensorInfo& output) {
      const Words stem = stem_of(input.name);
      return stem == stem_of(output.name) && (!stem.empty() || sounds_recurrent(input.name)) &&
             could_feed(output, input);
    });
    if (namesake != spare.end()) {
      found.push_back({input, namesake->name});
      spare.erase(namesake);
    } else if (could_be_state(input)) {
      unpaired.push_back(input);
    }
  }
  // The rest follow the picture, in the same order on both sides.
  if (unpaired.size() >= spare.size()) return found;
  const std::span ends = std::span(spare).last(unpaired.size());
  if (!std::ranges::equal(ends, unpaired, could_feed)) return found;
  for (std::size_t i = 0; i < ends.size(); ++i) found.push_back({unpaired[i], ends[i].name});
  return found;
}

}  // namespace impasto
