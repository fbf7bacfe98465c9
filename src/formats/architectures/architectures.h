// The networks that are built from named weights. Each is one file, and one row in from_weights.cpp. It takes
// a picture of any size as RGB or grey in 0..1, and returns its result in the same range.
#pragma once

#include "formats/architectures/module.h"

namespace impasto::architectures {

Value compact(const Module& net);
Value dat(const Module& net);
Value drunet(const Module& net);
Value esrgan(const Module& net);
Value hat(const Module& net);
Value nafnet(const Module& net);
Value omnisr(const Module& net);
Value real_cugan(const Module& net);
Value real_plksr(const Module& net);
Value span(const Module& net);
Value swinir(const Module& net);

/// Returns the mean colour of the DIV2K dataset, which several networks subtract from an RGB input. It is 0
/// for other inputs.
inline Value div2k_mean(const Value& input) {
  constexpr double kMean[] = {0.4488, 0.4371, 0.4040};
  return input.channels() == 3 ? Value(input.graph(), input.graph().floats({3, 1, 1}, kMean))
                               : input.number(0);
}

}  // namespace impasto::architectures
