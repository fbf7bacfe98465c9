// The filter's settings, and their controls, which follow the table of options.
#pragma once

#include <obs.h>

#include <map>
#include <string>

namespace impasto::obs {

/// The settings whose change needs a new filter.
struct Setup {
  std::string model;
  std::string device;
  std::string blend;
  std::string options;  ///< A line for `impasto_options_parse`.

  bool operator==(const Setup&) const = default;
};

struct Settings {
  Setup setup;
  /// The live options that are in effect. One that the user has not touched is absent, so that the model's
  /// own default applies.
  std::map<std::string, double> numbers;
};

Settings read_settings(obs_data_t* data);
void set_defaults(obs_data_t* data);
/// `problem` is shown above the controls, unless it is empty.
obs_properties_t* make_properties(const std::string& problem);

}  // namespace impasto::obs
