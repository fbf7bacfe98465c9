// Formats the output of `impasto bench --json`.
#include <nlohmann/json.hpp>

#include "text.h"
#include "timings.h"

namespace impasto::cli {

using Json = nlohmann::ordered_json;

std::string to_json(const Timings& timings) {
  Json json = {
      {"median_ms", timings.median},
      {"min_ms", timings.minimum},
      {"runs", timings.runs},
      {"width", timings.size.width},
      {"height", timings.size.height},
      {"device", timings.device},
      {"device_description", timings.device_description},
      {"precision", name_of(timings.plan.precision)},
      {"device_start_ms", timings.device_start},
      {"load_ms", timings.load},
      {"plan_ms", timings.planning},
      {"first_frame_ms", timings.first_frame},
      {"warm_frame_ms", timings.warm_frame},
      {"replan_ms", timings.replanning ? Json(*timings.replanning) : Json()},
      {"arena_bytes", timings.plan.arena_bytes},
      {"live_bytes", timings.plan.live_bytes},
  };
  for (std::size_t i = 0; i < timings.steps.size(); ++i) {
    const StepInfo& step = timings.plan.steps[i];
    json["steps"].push_back({{"name", step.name},
                             {"what", step.what},
                             {"kernel", step.kernel},
                             {"ms", timings.steps[i]},
                             {"flops", step.flops},
                             {"bytes", step.bytes}});
  }
  // Names come from the model's file, and need not be valid UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace impasto::cli
