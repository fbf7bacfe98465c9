#include "frames/notes.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/ranges.h"

namespace impasto {
namespace {

void explain_inputs(const Anatomy& anatomy, const FrameOptions& options, std::vector<Note>& notes) {
  if (!options.range && options.mean.empty() && options.deviation.empty()) {
    const ValueRange range = input_range(anatomy.input, options);
    const char* order = anatomy.input.channels == 1 ? "luma" : options.bgr.value_or(false) ? "BGR" : "RGB";
    notes.push_back(
        {fmt::format("assumed that the model takes {} in {}..{}", order, range.low, range.high), "range"});
  }
  if (anatomy.input.channels == 4 && !anatomy.gives_alpha()) notes.push_back({"fed 1 as the fourth channel"});
  for (const Recurrence& state : anatomy.states) {
    notes.push_back({fmt::format("the input '{}' starts at 0, and then takes the last frame's '{}'",
                                 state.input.name, state.output),
                     "extra_inputs"});
  }
  for (const ExtraInput& extra : anatomy.extras) {
    if (!extra.is_default || extra.value.count() == 0) continue;
    const auto value = load_element<double>(extra.value.bytes().data(), extra.value.type(), 0);
    notes.push_back({fmt::format("assumed {} for the input '{}'", value, extra.name), "extra_inputs"});
  }
}

void explain_choice(const ModelInfo& model, const Anatomy& anatomy, std::vector<Note>& notes) {
  const Port& chosen = anatomy.output;
  std::string others;
  for (const TensorInfo& output : model.outputs) {
    if (std::ranges::count(anatomy.states, output.name, &Recurrence::output) > 0) continue;
    if (output.name != chosen.name) others += fmt::format("{}'{}'", others.empty() ? "" : ", ", output.name);
  }
  if (!others.empty())
    notes.push_back({fmt::format("chose the output '{}' over {}", chosen.name, others), "output"});
}

void explain_result(const Anatomy& anatomy, const FrameOptions& options, const PixelFormat& format,
                    std::vector<Note>& notes) {
  if (options.mask_as_alpha) return;
  switch (anatomy.meaning) {
    case Meaning::Colour: break;
    case Meaning::Luma:
      if (colours_of(format) == 3)
        notes.push_back({"the model works on luma alone, so the colour is interpolated"});
      break;
    case Meaning::Mask:
      notes.push_back({"the result has one channel, shown as grey", "mask_as_alpha"});
      break;
    case Meaning::Probabilities:
    case Meaning::TwoScores:
      notes.push_back({"the result has two classes; the second is shown as white"});
      break;
    case Meaning::ClassScores:
    case Meaning::ClassIndex:
      notes.push_back({"the result is a map of classes, each shown as a colour"});
      break;
  }
  if (has_alpha(format) && !anatomy.gives_picture()) notes.push_back({"ignored the picture's alpha"});
}

}  // namespace

std::vector<Note> explain(const ModelInfo& model, const Anatomy& anatomy, const FrameOptions& options,
                          const Formats& formats, const Fit& fit) {
  std::vector<Note> notes;
  explain_inputs(anatomy, options, notes);
  if (fit.resized) {
    notes.push_back(
        {fmt::format("the model takes only {}x{}, so the picture is resized to that, and the result back",
                     fit.size.width, fit.size.height)});
  }
  if (options.output.empty()) explain_choice(model, anatomy, notes);
  explain_result(anatomy, options, formats.frame.pixels, notes);
  return notes;
}

Findings::Findings(std::span<const Measure> measures, std::span<const float> values) {
  for (std::size_t i = 0; i < measures.size(); ++i) {
    switch (measures[i]) {
      case Measure::Mean: mean = values[i]; break;
      case Measure::Lowest: lowest = values[i]; break;
      case Measure::Highest: highest = values[i]; break;
      case Measure::Damage: had_damage = had_damage || values[i] > 0; break;
    }
  }
}

std::optional<Note> doubt_range(const Anatomy& anatomy, const FrameOptions& options,
                                const Findings& findings) {
  constexpr double kFarBelowBlack = -0.7;  // More than any sharpening overshoots by.
  const auto [mean, lowest, highest, had_damage] = findings;
  if (may_stretch(anatomy, options)) {
    if (lowest >= -kMaskSlack && highest <= 1 + kMaskSlack) return {};
    return Note{
        fmt::format(
            "the result lies in {:.3g}..{:.3g}, as a depth may, so that is stretched from black to white",
            lowest, highest),
        "out_range"};
  }
  constexpr double kSlack = 0.1;  // Of the range: what a network may overshoot by on a black or white frame.
  if (!anatomy.gives_picture() && anatomy.meaning != Meaning::Mask) return {};
  const ValueRange range = result_range(anatomy, options);
  const double brightness = (mean - range.low) / (range.high - range.low);
  if (brightness > -kSlack && brightness < 1 + kSlack) {
    if (range.low != 0 || range.high != 1 || lowest > kFarBelowBlack || lowest < -1 - kSlack) return {};
    return Note{
        fmt::format(
            "the result goes down to {:.3g}, far below the expected 0..1: the model may work in -1..1",
            lowest),
        "range"};
  }
  const char* likelier = mean > 1 && mean <= 255  ? "0..255"
                         : mean < 0 && mean >= -1 ? "-1..1"
                                                  : "another range";
  const bool input_too = anatomy.gives_picture() && !options.range && !options.out_range;
  return Note{
      fmt::format("the result's mean is {:.3g}, outside the expected {:.3g}..{:.3g}: the model may {} {}",
                  mean, range.low, range.high, input_too ? "work in" : "give", likelier),
      input_too ? "range" : "out_range"};
}

}  // namespace impasto
