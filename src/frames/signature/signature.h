// Finds from a model's graph where a picture goes in, where one comes out, and what that one means.
#pragma once

#include <vector>

#include "frames/signature/extra_inputs.h"
#include "frames/signature/ranges.h"
#include "frames/signature/recurrence.h"
#include "frames/signature/sizing.h"
#include "graph/program.h"
#include "impasto/frames.h"

namespace impasto {

enum class OutputKind : std::uint8_t {
  Colour,         ///< RGB or RGBA.
  Luma,           ///< One channel from one.
  LabChroma,      ///< The a and b of CIELAB.
  Mask,           ///< One channel of a known range.
  Depth,          ///< One channel of no known range, which is stretched unless it lies in 0..1.
  Logits,         ///< A mask before its sigmoid.
  Probabilities,  ///< Of the background and of the subject.
  TwoScores,      ///< The same before a softmax.
  ClassScores,
  ClassIndex,
};

/// How a model's conventions are known.
enum class Evidence : std::uint8_t {
  None,    ///< They are the defaults.
  Stated,  ///< An option or the metadata gives that of the input.
  Constants,
  StoredStatistics,
  Backbone,
  LastLayer,
  Trials,
};

struct ChannelRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

struct ModelSignature {
  Port input;
  std::int64_t colours = 3;             ///< The picture fills the first 1 or 3 of the input's channels.
  std::vector<std::string> neighbours;  ///< Inputs like `input`, for the frames that follow its own.
  std::vector<ExtraInput> extras;
  std::vector<Recurrence> states;
  double state_scale = 0;  ///< See `Recurrence::first_shape`.
  Port output;
  ChannelRange shown;  ///< The channels of the output that make the result.
  OutputKind output_kind = OutputKind::Colour;
  Sizing sizing;

  Convention input_values;
  Convention output_values;
  Evidence evidence = Evidence::None;

  int frame_count() const { return static_cast<int>(input.frames + std::ssize(neighbours)); }
  bool gives_mask() const { return !gives_picture() && output_kind < OutputKind::ClassScores; }
  /// Whether the result shows the picture, and not something found in it.
  bool gives_picture() const { return output_kind <= OutputKind::LabChroma; }
  /// Whether the model itself draws the result's detail, so that it must see all of the picture's.
  bool restores_picture() const {
    return output_kind == OutputKind::Colour || output_kind == OutputKind::Luma;
  }
  std::int64_t result_colours() const { return output_kind == OutputKind::Luma ? 1 : 3; }
  bool gives_alpha() const { return output_kind == OutputKind::Colour && shown.count == 4; }
  bool takes_alpha() const { return has_fourth_channel() && output.channels == 4 && shown.count != 3; }
  /// Whether the input has one spare channel that may be left unset: an alpha, or the constant 1 that some
  /// detectors take. A model that gives a picture would draw a guess into it.
  bool has_optional_channel() const { return takes_alpha() || (has_fourth_channel() && !gives_picture()); }

  /// Takes the frames along the input's channels for one picture and spare channels.
  void unstack();
  /// Gives the size of the model's result for an input of a size that it takes.
  Size result_size(Size fed) const { return sizing.scaled(sizing.without_margin(fed)); }
  /// Gives the shown channels of the result for an input of this size.
  ImageValue shown_result(ImageBuilder& builder, const NamedValues& outputs, Size size) const;

  std::string takes() const;
  std::string gives() const;

 private:
  bool has_fourth_channel() const { return colours == 3 && input.channels == 4; }
};

/// Finds what the shapes and the options tell. `detect_signature` adds what the weights and trial runs do.
ModelSignature infer_signature(const Model& model, const FrameOptions& options);

/// Converts one picture for each frame that the model takes. Gives them by the names of its inputs.
NamedValues bind_frames(ImageBuilder& builder, const ModelSignature& signature,
                        std::span<const ImageValue> frames);

/// Gives the outline of the model's program for a picture of a size that it takes.
Program lowered_at(const Model& model, const ModelSignature& signature, Size size);

/// What the middle of the result depends on. See `FrameTraits`.
struct ReceptiveField {
  std::int64_t side = 0;
  bool has_statistics = false;
};

ReceptiveField receptive_field(const Model& model, const ModelSignature& signature);

/// Both arguments must outlive the probe.
SizeProbe size_probe(const Model& model, const ModelSignature& signature);

}  // namespace impasto
