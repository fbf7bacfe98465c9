#include "settings.h"

#include <algorithm>
#include <string_view>

#include "c_handles.h"

namespace impasto::obs {
namespace {

constexpr const char* kModelFiles = "Models (*.onnx *.pth *.safetensors *.pict);;All files (*)";

/// Returns the options that get a slider, a checkbox or both.
std::vector<ImpastoOptionInfo> controlled_options() {
  std::vector<ImpastoOptionInfo> options;
  ImpastoOptionInfo option{sizeof(option)};
  for (std::size_t i = 0; impasto_option_info(i, &option) == IMPASTO_OK && option.name != nullptr; ++i) {
    const bool has_control = option.number_count > 0 || (option.flags & IMPASTO_OPTION_EFFECT) != 0;
    if (has_control && (option.flags & IMPASTO_OPTION_FOR_HOSTS) == 0) options.push_back(option);
  }
  return options;
}

bool is_effect(const ImpastoOptionInfo& option) { return (option.flags & IMPASTO_OPTION_EFFECT) != 0; }

/// Returns the key of an effect's checkbox. Its slider has the option's own name.
std::string switch_key(const std::string& effect) { return effect + "_on"; }

/// Returns whether an option has an effect with these settings.
bool is_active(const ImpastoOptionInfo& option, obs_data_t* data) {
  const std::string needs = is_effect(option) ? option.name : option.needs;
  if (needs == "blend") return *obs_data_get_string(data, "blend") != '\0';
  return needs.empty() || obs_data_get_bool(data, switch_key(needs).c_str());
}

bool show_active_controls(obs_properties_t* properties, obs_property_t* /*changed*/, obs_data_t* data) {
  for (const ImpastoOptionInfo& option : controlled_options())
    obs_property_set_visible(obs_properties_get(properties, option.name), is_active(option, data));
  obs_property_set_visible(obs_properties_get(properties, "file"),
                           *obs_data_get_string(data, "model") == '\0');
  return true;
}

void add_controls(obs_properties_t* properties, const ImpastoOptionInfo& option) {
  constexpr double kStep = 0.01;
  std::string label = option.name;
  std::ranges::replace(label, '_', ' ');
  label[0] = static_cast<char>(std::toupper(label[0]));
  if (is_effect(option)) {
    obs_property_t* box = obs_properties_add_bool(properties, switch_key(option.name).c_str(), label.c_str());
    obs_property_set_long_description(box, option.help);
    obs_property_set_modified_callback(box, show_active_controls);
  }
  if (option.number_count == 0) return;
  obs_property_set_long_description(
      obs_properties_add_float_slider(properties, option.name, label.c_str(), option.low, option.high, kStep),
      option.help);
}

obs_property_t* add_choice(obs_properties_t* properties, const char* key, const char* label) {
  return obs_properties_add_list(properties, key, label, OBS_COMBO_TYPE_LIST, OBS_COMBO_FORMAT_STRING);
}

}  // namespace

Settings read_settings(obs_data_t* data) {
  const auto text = [&](const char* key) { return std::string(obs_data_get_string(data, key)); };
  Settings settings{{text("model").empty() ? text("file") : text("model"), text("device"), text("blend")}};
  std::string& line = settings.setup.options;
  if (obs_data_get_bool(data, "mask_as_alpha")) line += "mask_as_alpha ";
  for (const ImpastoOptionInfo& option : controlled_options()) {
    if (!is_active(option, data)) continue;
    // A switch becomes 1, and an effect with a slider gets its number later.
    if (is_effect(option)) line += std::string(option.name) + (option.number_count == 0 ? " " : "=0 ");
    if (option.number_count > 0 && (is_effect(option) || obs_data_has_user_value(data, option.name)))
      settings.numbers[option.name] = obs_data_get_double(data, option.name);
  }
  const hosts::Owned<obs_data_array_t> others(obs_data_get_array(data, "options"), obs_data_array_release);
  for (std::size_t i = 0; i < obs_data_array_count(others.get()); ++i) {
    const hosts::Owned<obs_data_t> item(obs_data_array_item(others.get(), i), obs_data_release);
    line += std::string(obs_data_get_string(item.get(), "value")) + ' ';
  }
  return settings;
}

void set_defaults(obs_data_t* data) {
  obs_data_set_default_string(data, "device", "auto");
  for (const ImpastoOptionInfo& option : controlled_options()) {
    if (option.number_count > 0) obs_data_set_default_double(data, option.name, option.initial);
  }
}

obs_properties_t* make_properties(const std::string& problem) {
  obs_properties_t* properties = obs_properties_create();
  if (!problem.empty()) {
    // The label is rich text, and the message may quote a file.
    std::string label = "<p>";
    for (const char letter : problem)
      label += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string{letter};
    obs_property_text_set_info_type(
        obs_properties_add_text(properties, "problem", label.c_str(), OBS_TEXT_INFO), OBS_TEXT_INFO_ERROR);
  }
  obs_property_t* models = add_choice(properties, "model", "Model");
  obs_property_list_add_string(models, "A file", "");
  const char* name = nullptr;
  for (std::size_t i = 0; impasto_model_bundled_name(i, &name) == IMPASTO_OK && name != nullptr; ++i)
    obs_property_list_add_string(models, name, name);
  obs_property_set_modified_callback(models, show_active_controls);
  obs_properties_add_path(properties, "file", "File", OBS_PATH_FILE, kModelFiles, nullptr);
  obs_property_set_long_description(
      obs_properties_add_bool(properties, "mask_as_alpha", "Remove the background"),
      "Cuts the picture out with the mask of a matting or segmentation model.");
  for (const ImpastoOptionInfo& option : controlled_options()) {
    if (std::string_view(option.needs) == "blend") {
      obs_property_set_modified_callback(
          obs_properties_add_path(properties, "blend", "Blend with", OBS_PATH_FILE, kModelFiles, nullptr),
          show_active_controls);
    }
    add_controls(properties, option);
  }
  // A list sends an item once it is complete. A text field would send each keystroke, and each would be an
  // error that stops the effect and takes the focus from the field.
  obs_property_set_long_description(
      obs_properties_add_editable_list(properties, "options", "Other options", OBS_EDITABLE_LIST_TYPE_STRINGS,
                                       nullptr, nullptr),
      "Any of Impasto's options, such as seen_size=640x360");
  obs_property_t* devices = add_choice(properties, "device", "Device");
  for (const char* device : {"auto", "cuda", "vulkan", "cpu"})
    obs_property_list_add_string(devices, device, device);
  return properties;
}

}  // namespace impasto::obs
