// Finds from a model's graph where a picture goes in, where one comes out, and what that one means.
#pragma once

#include <vector>

#include "frames/extra_inputs.h"
#include "frames/recurrence.h"
#include "frames/sizing.h"
#include "impasto/frames.h"

namespace impasto {

enum class Meaning : std::uint8_t {
  Colour,         ///< RGB, or RGBA from a model that takes RGBA.
  Luma,           ///< One channel from one.
  Mask,           ///< One channel from colour: a mask, a depth or the like.
  Probabilities,  ///< Of the background and of the subject.
  TwoScores,      ///< The same before a softmax.
  ClassScores,
  ClassIndex,
};

struct Anatomy {
  Port input;
  std::vector<std::string> neighbours;  ///< Inputs like `input`, for the frames that follow its own.
  std::vector<ExtraInput> extras;
  std::vector<Recurrence> states;
  double state_scale = 0;  ///< See `Recurrence::first_shape`.
  Port output;
  Meaning meaning = Meaning::Colour;
  bool is_bounded = false;  ///< Whether the graph keeps the result in 0..1.
  Sizing sizing;

  int frame_count() const { return static_cast<int>(input.frames + std::ssize(neighbours)); }
  bool gives_mask() const { return !gives_picture() && meaning < Meaning::ClassScores; }
  /// Whether the result shows the picture, and not something found in it.
  bool gives_picture() const { return meaning == Meaning::Colour || meaning == Meaning::Luma; }
  bool gives_alpha() const { return meaning == Meaning::Colour && output.channels == 4; }
  std::string takes() const;
  std::string gives() const;
};

Anatomy examine(const Model& model, const FrameOptions& options);

/// What the middle of the result depends on. See `FrameTraits`.
struct Field {
  std::int64_t side = 0;
  bool has_statistics = false;
};

Field receptive_field(const Model& model, const Anatomy& anatomy);

/// Both arguments must outlive the probe.
SizeProbe size_probe(const Model& model, const Anatomy& anatomy);

}  // namespace impasto
