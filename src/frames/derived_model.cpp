#include "frames/derived_model.h"

#include <algorithm>

#include "runtime/internals.h"

namespace impasto {

Model derived_model(const Model& inner, Graph graph) {
  auto& own = Internals::state(inner);
  // The folded constants are valid only if none of the inner model's constants has been replaced.
  const bool keeps_constants = std::ranges::all_of(own.graph.constants, [&](const auto& constant) {
    const auto found = graph.constants.find(constant.first);
    return found != graph.constants.end() && found->second.bytes().data() == constant.second.bytes().data();
  });
  Model derived = Internals::make_model(std::move(graph));
  Internals::state(derived).weights = own.weights;
  if (keeps_constants) Internals::state(derived).folded.inherit(own.folded);
  return derived;
}

}  // namespace impasto
