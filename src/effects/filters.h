// The effects' parts of a graph. Pictures are in levels, and each setting is the name of a single number.
#pragma once

#include "frames/graph_writer.h"

namespace impasto::effects {

/// The step from black to white as the edge pass counts it. Whole levels stay exact, and squares fit a half.
constexpr double kEdgeUnit = kWhite / 256;

/// One channel: white, but `ink` where the squared Roberts cross over RGB reaches the limit.
Planes find_edges(GraphWriter& writer, const Planes& colour, const std::string& limit,
                  const std::string& ink);

/// `output * rate + noise`, with black at -1 and white at 1.
Planes fed_back(GraphWriter& writer, const Planes& output, const std::string& rate, const Planes& noise);

/// One channel: 1 where two frames are alike, falling to 0 where they differ by more than noise.
Planes stillness(GraphWriter& writer, const Planes& now, const Planes& before);

/// `from` at a share of 0, and `to` at 1. The share may be a picture.
Planes crossfade(GraphWriter& writer, const Planes& from, const Planes& to, const std::string& share);

}  // namespace impasto::effects
