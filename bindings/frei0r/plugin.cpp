// A frei0r filter, for FFmpeg, GStreamer, mpv and the editors that are built on MLT. See docs/hosts.md.
#include <algorithm>
#include <array>
#include <cstdio>
#include <set>
#include <string>
#include <utility>

#include "c_handles.h"

using namespace impasto::hosts;

namespace {

// These are the structures and constants of version 1 of frei0r's ABI.

struct PluginInfo {
  const char* name;
  const char* author;
  int plugin_type;
  int colour_model;
  int frei0r_version;
  int major_version;
  int minor_version;
  int parameter_count;
  const char* explanation;
};

struct ParameterInfo {
  const char* name;
  int type;
  const char* explanation;
};

constexpr int kFilterType = 0;
constexpr int kRgba8888 = 1;
constexpr int kDouble = 1;
constexpr int kString = 4;

enum Parameter : std::uint8_t { ModelName, OptionList, DeviceName, Mix };
constexpr std::array kParameters{
    ParameterInfo{"model", kString, "A model's file, or the name of a bundled model"},
    ParameterInfo{"options", kString,
                  "Impasto's options, with spaces between, such as: edges saturation=0.5"},
    ParameterInfo{"device", kString, "auto, cpu, cuda or vulkan"},
    ParameterInfo{"mix", kDouble, "The weight of the model that the option blend names"}};

/// Hosts make an instance only to list its parameters, and some set them all again for each frame. The model
/// is thus loaded at the first frame after a parameter has changed.
class Instance {
 public:
  Instance(int width, int height) : frame_{width, height, IMPASTO_RGBA, IMPASTO_UINT8} {}

  void set(int parameter, const void* value) {
    if (parameter == Mix) mix_ = *static_cast<const double*>(value);
    if (parameter < 0 || parameter >= Mix) return;
    const char* text = *static_cast<const char* const*>(value);
    if (text == nullptr || texts_[parameter] == text) return;
    texts_[parameter] = text;
    is_stale_ = true;
  }

  void get(int parameter, void* value) const {
    if (parameter == Mix) *static_cast<double*>(value) = mix_;
    if (parameter >= 0 && parameter < Mix) *static_cast<const char**>(value) = texts_[parameter].c_str();
  }

  /// frei0r has no way to report a failure, so it is printed, and the picture stays as it was.
  void update(const std::uint32_t* input, std::uint32_t* output) {
    try {
      if (std::exchange(is_stale_, false)) load();
      if (filter_) return run(input, output);
    } catch (const std::exception& error) {
      say(std::string(error.what()) + "; the picture is left as it is");
    }
    if (input != output) std::copy_n(input, static_cast<std::size_t>(frame_.width) * frame_.height, output);
  }

 private:
  void load() {
    filter_.reset();
    said_.clear();
    applied_mix_ = 0;
    const auto options = make(impasto_options_release, impasto_options_create);
    check(impasto_options_parse(options.get(), texts_[OptionList].c_str()));
    const auto model = load_model(texts_[ModelName]);
    filter_ =
        open_filter(*model, *open_device(texts_[DeviceName], [&](const char* note) { say(note); }), *options);
  }

  void run(const std::uint32_t* input, std::uint32_t* output) {
    // Hosts disagree on the unit of their time, so feedback's noise moves by frames. Without feedback, the
    // filter refuses this and nothing changes.
    constexpr double kFrameSeconds = 0.04;
    impasto_filter_set(filter_.get(), "seconds", &seconds_, 1);
    seconds_ += kFrameSeconds;
    if (std::exchange(applied_mix_, mix_) != mix_ &&
        impasto_filter_set(filter_.get(), "mix", &mix_, 1) != IMPASTO_OK)
      say(impasto_last_error());

    ImpastoFrame frame = frame_;
    ImpastoFrame result = frame_;
    frame.planes[0] = const_cast<std::uint32_t*>(input);
    result.planes[0] = output;
    check(impasto_filter_run(filter_.get(), &frame, &result, nullptr));
    for (const std::string& note : notes_of(*filter_)) say(note);
  }

  void say(const std::string& text) {
    if (!text.empty() && said_.insert(text).second) std::fprintf(stderr, "impasto: %s\n", text.c_str());
  }

  ImpastoFrame frame_;
  std::array<std::string, Mix> texts_{"", "", "auto"};
  double mix_ = 0;
  double applied_mix_ = 0;
  double seconds_ = 0;
  bool is_stale_ = true;
  Owned<ImpastoFilter> filter_{nullptr, impasto_filter_release};
  std::set<std::string> said_;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int f0r_init() { return 1; }

void f0r_deinit() {}

void f0r_get_plugin_info(void* info) {
  *static_cast<PluginInfo*>(info) = {.name = "impasto",
                                     .author = "The Impasto project",
                                     .plugin_type = kFilterType,
                                     .colour_model = kRgba8888,
                                     .frei0r_version = 1,
                                     .major_version = 1,
                                     .parameter_count = kParameters.size(),
                                     .explanation = "Runs an image-to-image neural network"};
}

void f0r_get_param_info(void* info, int index) {
  if (index >= 0 && index < std::ssize(kParameters)) *static_cast<ParameterInfo*>(info) = kParameters[index];
}

void* f0r_construct(unsigned width, unsigned height) {
  return new (std::nothrow) Instance(static_cast<int>(width), static_cast<int>(height));
}

void f0r_destruct(void* instance) { delete static_cast<Instance*>(instance); }

void f0r_set_param_value(void* instance, void* value, int index) {
  static_cast<Instance*>(instance)->set(index, value);
}

void f0r_get_param_value(void* instance, void* value, int index) {
  static_cast<Instance*>(instance)->get(index, value);
}

void f0r_update(void* instance, double /*time*/, const std::uint32_t* input, std::uint32_t* output) {
  static_cast<Instance*>(instance)->update(input, output);
}
}
#pragma GCC visibility pop
