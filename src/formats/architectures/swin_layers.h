// The layers of SwinIR that HAT and DAT have taken over, under the same names.
#pragma once

#include <functional>

#include "formats/architectures/attention.h"

namespace impasto::architectures {

/// Runs the blocks of one residual group on an NHWC map. It gets the group's position in the network.
using GroupBlocks = std::function<Value(const Module& group, int position, Value map)>;

/// Runs everything between the first convolution and the upsampler. `first_norm` may be absent.
Value deep_features(const Module& net, const Module& first_norm, const Value& shallow,
                    const GroupBlocks& blocks);

struct Reconstruction {
  Value picture;
  std::int64_t scale = 1;
};
/// Turns the features into a picture, by whichever upsampler the network has. Without one, they are a
/// correction of `input`.
Reconstruction reconstruct(const Module& net, const Value& features, const Value& input,
                           std::int64_t colours);

/// Runs attention with a relative position bias on an NHWC map.
Value window_attention(const Module& layer, const Value& map, const Windows& windows, const Value& index);
/// Adds the result of the block's "norm2" and "mlp" to the tokens.
Value with_mlp(const Module& block, const Value& tokens);

}  // namespace impasto::architectures
