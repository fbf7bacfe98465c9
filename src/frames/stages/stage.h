// A frame's processing is a list of stages. Each stage adds nodes to one graph, and updates the `Frame` that
// the next stage reads. Stages run when a plan is compiled, not for each frame.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "frames/signature/signature.h"
#include "frames/stages/frame_graph.h"

namespace impasto {

/// The images that flow from stage to stage. They are upright, and in 0..255.
struct Frame {
  /// Returns the middle frame of the window, to which the result corresponds.
  ColourAlpha& current() { return window[window.size() / 2]; }

  /// The consecutive frames that the model takes at once. After the model stage it holds only the result.
  std::vector<ColourAlpha> window;
  bool is_linear = false;  ///< Whether the colours are linear light.
  bool is_mask = false;  ///< Whether the values are coverage or depth, to which no transfer function applies.
  /// A one-channel image that multiplies the result, after both are resized to the final size.
  std::optional<ImageValue> shade;

  ColourAlpha original;  ///< The current frame as it was decoded.
  // The stages before a model save these versions of the current frame for the stages after it.
  ColourAlpha source;  ///< The frame in the model's transfer function.
  ImageValue filled;   ///< The colours of `source` after alpha bleeding.
  ImageValue resized;  ///< `filled`, resized for the model, before any other effect.
};

using Stage = std::function<void(FrameGraph& graph, Frame& frame)>;
using Stages = std::vector<Stage>;

FrameProgram build_frame_program(const Stages& stages, const FrameFormats& formats,
                                 const LiveParameters& live);

/// The stages that a higher layer puts around a model. `Effect` implements it.
class EffectStages {
 public:
  virtual ~EffectStages() = default;

  /// Returns whether the result depends on earlier frames.
  virtual bool has_state() const = 0;
  /// Returns whether the model is fed its own output, which may leave its usual range on purpose.
  virtual bool has_feedback() const = 0;
  /// Returns whether the model's input is only derived from the frame, as its edges are.
  virtual bool replaces_frame() const = 0;
  /// Returns the size to which a frame of this size is resized for the model.
  virtual Size seen_size(const ModelSignature& signature, Size frame) const = 0;

  /// Returns the stages that run before the model. They must resize the frame to `seen_size`.
  virtual Stages before_model(const ModelSignature& signature, Size seen_size) = 0;
  virtual Stages after_model() = 0;
};

}  // namespace impasto
