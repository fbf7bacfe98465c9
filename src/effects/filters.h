// The effects' parts of a graph. Pictures are in levels, and each setting is the name of a single number.
#pragma once

#include "frames/graph_writer.h"

namespace impasto::effects {

/// One channel: 1, less the intensity where the Roberts cross over RGB in 0..1 reaches the threshold.
Planes find_edges(GraphWriter& writer, const Planes& colour, const std::string& threshold,
                  const std::string& intensity);

/// `output * rate + noise`, with black at -1 and white at 1.
Planes fed_back(GraphWriter& writer, const Planes& output, const std::string& rate, const Planes& noise);

/// One channel: 1 where two frames are alike, falling to 0 where they differ by more than noise.
Planes stillness(GraphWriter& writer, const Planes& now, const Planes& before);

/// `from` at a share of 0, and `to` at 1. The share may be a picture.
Planes crossfade(GraphWriter& writer, const Planes& from, const Planes& to, const std::string& share);

}  // namespace impasto::effects
