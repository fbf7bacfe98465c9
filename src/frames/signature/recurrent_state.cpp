#include "frames/signature/recurrent_state.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "frames/signature/extra_inputs.h"

namespace impasto {
namespace {

using Words = std::vector<std::string>;

/// Splits a name into lower-case words. "r1i" has three words, and so does "newHiddenState".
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

/// Returns a name's words, without those that distinguish a state's input from its output.
Words stem_of(const std::string& name) {
  constexpr auto kDirectionWords =
      std::to_array<std::string_view>({"i", "in", "input", "last", "new", "next", "o", "old", "out", "output",
                                       "past", "present", "prev", "previous", "updated"});
  Words words = words_of(name);
  std::erase_if(words,
                [&](const std::string& word) { return std::ranges::count(kDirectionWords, word) > 0; });
  return words;
}

/// Returns whether the declared types and shapes allow `output` to feed `input`. An input may be declared as
/// the single zero that it starts from.
bool could_feed(const TensorInfo& output, const TensorInfo& input) {
  const auto agree = [](std::int64_t given, std::int64_t taken) {
    return given < 0 || taken <= 1 || given == taken;
  };
  return (!output.has_type || output.type == input.type) &&
         (!output.has_shape || !input.has_shape || std::ranges::equal(output.shape, input.shape, agree));
}

/// Returns whether an unpaired input may be a state. Unless its name suggests otherwise, a scalar is a
/// parameter, and an image must come from the user.
bool could_be_state(const TensorInfo& input) {
  return has_recurrent_name(input.name) || (input.shape.size() >= 3 && !requires_picture(input));
}

}  // namespace

Shape RecurrentState::initial_shape(Size picture, double scale) const {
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

bool has_recurrent_name(const std::string& name) {
  constexpr auto kHints =
      std::to_array<std::string_view>({"cache", "cell", "hidden", "last", "mem", "memory", "past", "prev",
                                       "previous", "r", "rec", "recurrent", "state", "states"});
  return std::ranges::any_of(words_of(name),
                             [&](const std::string& word) { return std::ranges::count(kHints, word) > 0; });
}

std::vector<RecurrentState> find_recurrent_states(std::span<const TensorInfo> inputs,
                                                  std::span<const TensorInfo> outputs) {
  std::vector<RecurrentState> found;
  std::vector<TensorInfo> free_outputs(outputs.begin(), outputs.end());
  std::vector<TensorInfo> unpaired;
  for (const TensorInfo& input : inputs) {
    const auto match = std::ranges::find_if(free_outputs, [&](const TensorInfo& output) {
      const Words stem = stem_of(input.name);
      return stem == stem_of(output.name) && (!stem.empty() || has_recurrent_name(input.name)) &&
             could_feed(output, input);
    });
    if (match != free_outputs.end()) {
      found.push_back({input, match->name});
      free_outputs.erase(match);
    } else if (could_be_state(input)) {
      unpaired.push_back(input);
    }
  }
  // Pair the remaining inputs with the last outputs, assuming that the states follow the image in the same
  // order on both sides.
  if (unpaired.size() >= free_outputs.size()) return found;
  const std::span ends = std::span(free_outputs).last(unpaired.size());
  if (!std::ranges::equal(ends, unpaired, could_feed)) return found;
  for (std::size_t i = 0; i < ends.size(); ++i) found.push_back({unpaired[i], ends[i].name});
  return found;
}

}  // namespace impasto
