// A frame runs through a list of stages. Each adds nodes to one graph, and updates the `Frame` that the next
// one reads. Stages run when a plan is made, and never for each frame.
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
  /// The picture that the result belongs to.
  ColourAlpha& current() { return window[window.size() / 2]; }

  /// Consecutive frames, for a model that takes several. After the model there is one.
  std::vector<ColourAlpha> window;
  bool is_linear = false;  ///< Whether the colours are linear light.
  bool is_mask = false;    ///< Whether they are no colours but coverage or depth, to which no curve applies.
  /// One channel of factors, which multiply the result once both have the final size.
  std::optional<ImageValue> shade;

  // Stages before a model keep these versions of the current picture for the stages after it.
  ColourAlpha source;  ///< The picture in the model's transfer function.
  ImageValue filled;   ///< Its colours, with those under transparent pixels filled in.
  ImageValue resized;  ///< Those colours at the size that the model sees, before any effect.
};

using Stage = std::function<void(FrameGraph& graph, Frame& frame)>;
using Stages = std::vector<Stage>;

FrameProgram build_frame_program(const Stages& stages, const Formats& formats, const LiveParameters& live);

/// The stages that a higher layer puts around a model. `Effect` implements it.
class EffectStages {
 public:
  virtual ~EffectStages() = default;

  /// Whether the result depends on earlier frames.
  virtual bool has_state() const = 0;
  /// Whether the model is fed its own output, which may leave its usual range on purpose.
  virtual bool has_feedback() const = 0;
  /// Whether the model sees something that is only derived from the frame, such as its edges.
  virtual bool replaces_frame() const = 0;
  /// Gives the size at which the model sees a frame of this size.
  virtual Size seen_size(const ModelSignature& signature, Size frame) const = 0;

  /// These stages must bring the frame to `seen_size`.
  virtual Stages before_model(const ModelSignature& signature, Size seen_size) = 0;
  virtual Stages after_model() = 0;
};

}  // namespace impasto
