#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands.h"

namespace impasto::cli {

/// The measurements of `impasto bench`. Times are in milliseconds.
struct Timings {
  std::string device;
  std::string device_description;
  Size size;
  PlanInfo plan;

  int runs = 0;
  double median = 0;
  double minimum = 0;
  std::vector<double> steps;  ///< The median time of each of the plan's steps, with `--profile`.

  // The start-up times are wall-clock times. Those of the two frames include the copies to and from the
  // device.
  double device_start = 0;
  double load = 0;
  double planning = 0;
  double first_frame = 0;
  double warm_frame = 0;
  std::optional<double> replanning;  ///< The time to plan a second size, if the model accepts one.
};

std::string to_json(const Timings& timings);

}  // namespace impasto::cli
