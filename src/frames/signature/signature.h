// Infers from a model's graph which input takes the frame, which output holds the result, and what kind of
// result that is.
#pragma once

#include <vector>

#include "frames/signature/extra_inputs.h"
#include "frames/signature/ranges.h"
#include "frames/signature/recurrent_state.h"
#include "frames/signature/size_rule.h"
#include "graph/program.h"
#include "impasto/frames.h"

namespace impasto {

/// What the selected channels of a model's output represent. `ModelSignature`'s predicates rely on the order.
enum class OutputKind : std::uint8_t {
  Colour,         ///< RGB or RGBA.
  Luma,           ///< One channel of luma, from a model that takes one channel.
  LabChroma,      ///< The a and b of CIELAB.
  Mask,           ///< One channel with a known range.
  Depth,          ///< One channel of unknown range, which is min-max normalised unless it lies in 0..1.
  Logits,         ///< The logits of a mask, which still need a sigmoid.
  Probabilities,  ///< The probabilities of two classes: background and foreground.
  TwoScores,      ///< The scores of background and foreground, before a softmax.
  ClassScores,
  ClassIndex,
};

/// How a model's normalisation was determined. docs/frames.md describes each source.
enum class RangeSource : std::uint8_t {
  Default,   ///< Nothing was detected, so the defaults apply.
  Explicit,  ///< An option or the metadata specifies the input's normalisation.
  Constants,
  BatchNormStats,
  Backbone,
  LastLayer,
  Trials,
};

struct ChannelRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The roles, layouts, sizes and normalisations of a model's inputs and outputs.
struct ModelSignature {
  ImagePort input;
  std::int64_t colours = 3;  ///< The number of leading input channels that the frame's colours fill: 1 or 3.
  /// The names of more inputs with the layout of `input`, which take the frames after the first.
  std::vector<std::string> later_frame_inputs;
  std::vector<ExtraInput> extras;
  std::vector<RecurrentState> states;
  double state_scale = 0;  ///< The `scale` for `RecurrentState::initial_shape`.
  ImagePort output;
  ChannelRange selected_channels;  ///< The channels of `output` that form the result.
  OutputKind output_kind = OutputKind::Colour;
  SizeRule size_rule;

  Normalization input_normalization;
  Normalization output_normalization;
  RangeSource range_source = RangeSource::Default;

  int frame_count() const { return static_cast<int>(input.frames + std::ssize(later_frame_inputs)); }
  bool gives_mask() const { return !gives_picture() && output_kind < OutputKind::ClassScores; }
  /// Returns whether the result is a version of the input image, rather than a map such as a mask or depth.
  bool gives_picture() const { return output_kind <= OutputKind::LabChroma; }
  /// Returns whether the model itself produces the result's detail, so that it needs the frame at full
  /// resolution.
  bool restores_picture() const {
    return output_kind == OutputKind::Colour || output_kind == OutputKind::Luma;
  }
  std::int64_t result_colours() const { return output_kind == OutputKind::Luma ? 1 : 3; }
  bool gives_alpha() const { return output_kind == OutputKind::Colour && selected_channels.count == 4; }
  bool takes_alpha() const {
    return has_fourth_channel() && output.channels == 4 && selected_channels.count != 3;
  }
  /// Returns whether the input has one spare channel that may be left unset: alpha, or the constant 1 that
  /// some detectors take. Other models that output an image do not qualify, since a guessed value would show
  /// in their result.
  bool has_optional_channel() const { return takes_alpha() || (has_fourth_channel() && !gives_picture()); }

  /// Reinterprets the frames that are stacked along the input's channels as one image followed by spare
  /// channels.
  void unstack();
  /// Returns the size of the model's output for an input size that it accepts.
  Size result_size(Size input_size) const { return size_rule.scaled(size_rule.without_margin(input_size)); }
  /// Returns the selected channels of the model's output as an NCHW image. `size` is the input's size.
  ImageValue selected_output(ImageBuilder& builder, const NamedValues& outputs, Size size) const;

  /// `takes` and `gives` return human-readable descriptions of the input and the output.
  std::string takes() const;
  std::string gives() const;

 private:
  bool has_fourth_channel() const { return colours == 3 && input.channels == 4; }
};

/// Infers what follows from the shapes and the options. `detect_signature` adds what the weights and trial
/// runs reveal.
ModelSignature infer_signature(const Model& model, const FrameOptions& options);

/// Converts one image per frame to the model's input layout, and returns the values by input name.
NamedValues bind_frames(ImageBuilder& builder, const ModelSignature& signature,
                        std::span<const ImageValue> frames);

/// Returns the outline of the model's lowered program (see `outline_model`) for an input size that it
/// accepts.
Program lowered_at(const Model& model, const ModelSignature& signature, Size size);

/// The receptive field of the result's centre pixel. See `FrameTraits::receptive_field` and `has_statistics`.
struct ReceptiveField {
  std::int64_t side = 0;
  bool has_statistics = false;
};

ReceptiveField receptive_field(const Model& model, const ModelSignature& signature);

/// Returns a probe that lowers the model at each size. Both arguments must outlive the probe.
SizeProbe size_probe(const Model& model, const ModelSignature& signature);

}  // namespace impasto
