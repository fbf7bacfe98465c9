// How a higher layer takes part in the graph around a model.
#pragma once

#include "frames/anatomy.h"
#include "frames/graph_writer.h"
#include "runtime/argument.h"

namespace impasto {

/// The graph that a stage adds to.
struct Extension {
  /// It starts as zeros, and then takes the last frame's `output`.
  struct State {
    TensorInfo input;
    std::string output;
  };

  const Anatomy& anatomy;
  Size seen_size;
  Graph& graph;  ///< At first it holds only the model's constants.
  GraphWriter& writer;

  std::vector<std::pair<std::string, DeviceTensor>> inputs;
  std::vector<State> states;
  NamedTensors other_weights;  ///< To blend the constants of these names with.
};

/// With a shade, the picture is their product, once both have been resized bilinearly.
struct Shaded {
  Planes colour;
  std::optional<Planes> shade;  ///< One channel of factors.
};

/// Each new graph calls the last three in their order. Pictures are in levels.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual bool has_state() const = 0;
  /// Whether the model sees something that is only made from the frame.
  virtual bool replaces_frame() const = 0;
  virtual Size seen_size(const Anatomy& anatomy, Size frame) const = 0;

  virtual void begin(Extension& extension) = 0;
  /// Gives what the model sees. Of several frames, the result belongs to the one that `is_own`.
  virtual Planes before_model(Extension& extension, const Planes& colour, bool is_own) = 0;
  virtual Shaded after_model(Extension& extension, const Planes& colour) = 0;
};

}  // namespace impasto
