// `impasto devices`: lists the devices, with the reason for any that cannot be used.
#include <fmt/format.h>

#include "commands.h"

namespace impasto::cli {

void execute(const DevicesCommand& /*command*/) {
  for (const auto& [name, description, problem] : Device::list())
    fmt::print("{:<11}{}\n", name, problem.empty() ? description : "unusable: " + problem);
}

}  // namespace impasto::cli
