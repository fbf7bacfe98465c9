// Splits a chain of models where one takes several frames. In one graph, the models before it would run again
// for each of those frames.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

/// Consecutive models that run as one graph.
struct ChainPart {
  enum class Role : std::uint8_t {
    Filter,
    Interpolator,  ///< The one model makes the frames between others.
    Conversion,    ///< The model is an identity, which brings frames to or from an interpolator.
  };

  Role role = Role::Filter;
  Model model;
  /// The result's size is not among the options, since it depends on the stream.
  FrameOptions options;
  std::size_t first_model = 0;  ///< The place of its first model in the chain.

  bool has_effects() const { return role == Role::Filter && first_model == 0; }
};

/// Returns the parts in order. The last is no interpolator. With `interpolates`, a part is an interpolator if
/// any model is.
std::vector<ChainPart> split_chain(const Model& first, const FrameOptions& given, bool interpolates,
                                   const Device& device);

/// Returns the part that only converts frames.
ChainPart conversion_part(FrameOptions options = {});

}  // namespace impasto::video
