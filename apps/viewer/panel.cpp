#include "panel.h"

#include <imgui.h>

#include <algorithm>
#include <cmath>

namespace impasto::viewer {
namespace {

class Controls {
 public:
  explicit Controls(Settings& settings) : settings_(settings) {}

  /// Draws a slider for each live option, and for each effect a checkbox that reveals its sliders. Returns
  /// whether a setting changed.
  bool show() {
    if (!settings_.styles.empty()) styles();
    for (const OptionGroup group : {OptionGroup::Effects, OptionGroup::Result}) {
      for (const OptionInfo& option : option_table()) {
        if (option.group == group && !option.is_for_hosts) control(option);
      }
      if (group != OptionGroup::Effects) continue;
      has_changed_ |= ImGui::Checkbox("in-between frames", &settings_.in_between);
      ImGui::Separator();
    }
    return has_changed_;
  }

 private:
  void control(const OptionInfo& option) {
    Options& options = settings_.options;
    std::string label(option.name);
    std::ranges::replace(label, '_', ' ');
    if (option.is_effect) {
      bool is_on = options.is_on(option.name);
      if (ImGui::Checkbox(label.c_str(), &is_on)) {
        options.turn(option.name, is_on);
        ++settings_.plan_version;
        has_changed_ = true;
      }
      show_tooltip(option);
      if (!is_on) return;
      label.insert(0, "amount##");
    }
    if (!option.needs.empty() && !options.is_on(option.needs)) return;
    std::vector<double> numbers = options.numbers(option.name, settings_.model);
    if (numbers.empty()) return;
    if (ImGui::SliderScalarN(label.c_str(), ImGuiDataType_Double, numbers.data(),
                             static_cast<int>(numbers.size()), &option.slider.low, &option.slider.high,
                             "%.2f", ImGuiSliderFlags_AlwaysClamp)) {
      options.set(option.name, numbers);
      has_changed_ = true;
    }
    show_tooltip(option);
  }

  /// Shows the option's help as a tooltip while the pointer hovers over the last control.
  static void show_tooltip(const OptionInfo& option) {
    if (!ImGui::IsItemHovered() || ImGui::IsAnyItemActive()) return;
    ImGui::BeginTooltip();
    ImGui::PushTextWrapPos(18 * ImGui::GetFontSize());
    ImGui::TextUnformatted(option.help.data(), option.help.data() + option.help.size());
    ImGui::PopTextWrapPos();
    ImGui::EndTooltip();
  }

  void styles() {
    for (std::size_t i = 0; i < settings_.styles.size(); ++i) {
      const std::string label =
          std::filesystem::path(settings_.styles[i].name).stem().string() + "##" + std::to_string(i);
      if (!ImGui::RadioButton(label.c_str(), settings_.style == i)) continue;
      settings_.style = i;
      has_changed_ = true;
    }
  }

  Settings& settings_;
  bool has_changed_ = false;
};

}  // namespace

bool show_controls(Settings& settings) { return Controls(settings).show(); }

bool show_controls(SceneControls& controls) {
  bool has_changed = false;
  for (auto& [name, low, high, numbers, choices] : controls) {
    if (choices.empty()) {
      has_changed |= ImGui::SliderScalarN(name.c_str(), ImGuiDataType_Double, numbers.data(),
                                          static_cast<int>(numbers.size()), &low, &high, "%.2f",
                                          ImGuiSliderFlags_AlwaysClamp);
    } else if (int choice = static_cast<int>(std::lround(numbers[0]));
               ImGui::SliderInt(name.c_str(), &choice, 0, static_cast<int>(high), choices[choice].c_str(),
                                ImGuiSliderFlags_NoInput)) {
      numbers[0] = choice;
      has_changed = true;
    }
  }
  return has_changed;
}

void TimingHistory::add(double milliseconds) {
  constexpr std::size_t kLength = 120;
  if (milliseconds_.size() == kLength) milliseconds_.erase(milliseconds_.begin());
  milliseconds_.push_back(static_cast<float>(milliseconds));
}

float TimingHistory::median() const {
  std::vector<float> sorted = milliseconds_;
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : sorted[sorted.size() / 2];
}

void TimingHistory::show(const char* what) const {
  const float median_ms = median();
  ImGui::Text("%s: %.1f ms", what, median_ms);
  ImGui::PushID(what);
  ImGui::PlotLines("", milliseconds_.data(), static_cast<int>(milliseconds_.size()), 0, nullptr, 0,
                   2 * median_ms, {ImGui::GetContentRegionAvail().x, 2.5F * ImGui::GetFontSize()});
  ImGui::PopID();
}

}  // namespace impasto::viewer
