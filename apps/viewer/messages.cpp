#include "messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "impasto/error.h"

namespace impasto::viewer {
namespace {

void require_numbers(const Message& message, std::size_t count, double low, double high) {
  if (message.numbers.size() == count &&
      std::ranges::all_of(message.numbers, [&](double number) { return number >= low && number <= high; }))
    return;
  throw Error(fmt::format("{} takes {} from {} to {}", message.address,
                          count == 1 ? "a number" : fmt::format("{} numbers", count), low, high));
}

bool is_available(const OptionInfo& option, const Options& options) {
  const std::string_view effect = option.is_effect ? option.name : option.needs;
  return effect.empty() || options.is_on(effect);
}

bool has_slider(const OptionInfo& option, const Settings& settings) {
  return !option.is_for_hosts && !settings.options.numbers(option.name, settings.model).empty();
}

}  // namespace

void apply_message(const Message& message, Settings& settings, SceneControls& scene) {
  const std::string& address = message.address;
  for (SceneControl& control : scene) {
    if (address != "/scene/" + control.name) continue;
    require_numbers(message, control.numbers.size(), control.low, control.high);
    control.numbers = message.numbers;
    return;
  }
  if (address == "/style" && !settings.styles.empty()) {
    require_numbers(message, 1, 0, static_cast<double>(settings.styles.size() - 1));
    settings.style = std::lround(message.numbers[0]);
    return;
  }
  for (const OptionInfo& option : option_table()) {
    const std::string own = fmt::format("/{}", option.name);
    if (option.is_effect && address == own + "/on") {
      require_numbers(message, 1, 0, 1);
      if (const bool is_on = message.numbers[0] > 0; is_on != settings.options.is_on(option.name)) {
        settings.options.turn(option.name, is_on);
        ++settings.plan_version;
      }
      return;
    }
    if (address == own && has_slider(option, settings)) {
      if (!is_available(option, settings.options))
        throw Error(fmt::format("{} has no effect without {}", address,
                                option.is_effect ? own + "/on" : option.needs));
      return settings.options.set(option.name, message.numbers);
    }
    // With no "=" in the key, the inference thread's text for it can name no file.
    if (option.type == OptionType::Assignment && address.starts_with(own + "/") &&
        address.find('=') == std::string::npos) {
      constexpr std::size_t kMaxInputs = 64;
      require_numbers(message, std::max<std::size_t>(message.numbers.size(), 1), -1e30, 1e30);
      if (settings.inputs.size() == kMaxInputs) settings.inputs.clear();
      settings.inputs[{std::string(option.name), address.substr(own.size() + 1)}] = message.numbers;
      return;
    }
  }
  throw Error(fmt::format("there is no control {}", address));
}

std::vector<Message> current_messages(const Settings& settings, const SceneControls& scene) {
  std::vector<Message> messages;
  for (const OptionInfo& option : option_table()) {
    const std::string own = fmt::format("/{}", option.name);
    if (option.is_effect)
      messages.push_back({own + "/on", {settings.options.is_on(option.name) ? 1.0 : 0.0}});
    if (has_slider(option, settings) && is_available(option, settings.options))
      messages.push_back({own, settings.options.numbers(option.name, settings.model)});
  }
  if (!settings.styles.empty()) messages.push_back({"/style", {static_cast<double>(settings.style)}});
  for (const auto& [key, numbers] : settings.inputs)
    messages.push_back({fmt::format("/{}/{}", key.first, key.second), numbers});
  for (const SceneControl& control : scene) messages.push_back({"/scene/" + control.name, control.numbers});
  return messages;
}

}  // namespace impasto::viewer
