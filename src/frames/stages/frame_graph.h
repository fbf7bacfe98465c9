#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frames/image/image_builder.h"
#include "frames/texture.h"
#include "runtime/argument.h"
#include "runtime/tiles/blended.h"

namespace impasto {

/// The formats of a frame and of its result, which together determine the graph.
struct FrameFormats {
  TextureFormat frame;
  TextureFormat result;

  bool operator==(const FrameFormats&) const = default;
};

/// A scalar that each frame computes along with its result, and that is read back to the host.
enum class Statistic : std::uint8_t {
  Mean,  ///< The mean of the model's output, which is finite only if all of the output is.
  Min,
  Max,
  NonFinite,  ///< A flag that is positive if the frame contained NaN or infinity.
};

/// The parameters that the user has changed between frames, by key. They are inputs of the graph. All other
/// parameters are constants, which fold into weights and expressions.
using LiveParameters = std::map<std::string, DeviceTensor, std::less<>>;

/// The graph that a frame's stages have built, and the data that is needed to run it.
struct FrameProgram {
  /// The graph's inputs are the planes of each frame, `other_inputs` and the states. Its outputs are the
  /// planes of the result, one float32 tensor of the statistics, and the next states.
  Graph graph;
  Arguments other_inputs;
  Arguments initial_states;
  std::vector<Statistic> statistics;
  /// The weights of a second model, which are interpolated with the graph's constants of the same names.
  NamedTensors blend_weights;
  std::optional<BlendedTiling> tiling;
};

/// The one graph that all stages of a frame add their nodes to. The conversions therefore run on the device,
/// and fuse with the first and last layers of a network.
class FrameGraph : public ImageBuilder {
 public:
  /// Both arguments must outlive the graph.
  FrameGraph(const FrameFormats& formats, const LiveParameters& live) : formats_(formats), live_(live) {}

  const FrameFormats& formats() const { return formats_; }

  /// Adds an input that is bound to `tensor` in every frame, unless an input of this name already exists.
  GraphValue bound_input(const std::string& name, const DeviceTensor& tensor);
  bool is_live(std::string_view key) const { return live_.contains(key); }
  /// Returns the live parameter with this key as an input or, if there is none, `value` as a constant.
  GraphValue parameter(const std::string& key, const Tensor& value);
  /// Adds an input for an image from the user, and decodes it. A live parameter with this key replaces
  /// `frame`.
  ColourAlpha picture(const std::string& key, const Tensor& frame);

  /// Adds a state, which is zeros of `initial_shape` in the first frame. In later frames it is the previous
  /// frame's value of what was passed to `set_next`.
  GraphValue state(const TensorInfo& declared, const Shape& initial_shape);
  ImageValue image_state(const std::string& name, std::int64_t channels, Size size);
  void set_next(const GraphValue& state, const GraphValue& next);

  /// Reduces a value with an ONNX operator such as "ReduceMean", and adds the result to the statistics that
  /// are read back.
  GraphValue statistic(Statistic kind, const std::string& reduction, const GraphValue& value);

  /// Overrides weights of the model in the next `append_model`. `computed` replaces weights with values of
  /// this graph. `blended` holds a second model's weights, which are interpolated with the model's own as
  /// they are packed.
  void override_weights(NamedValues computed, NamedTensors blended);
  /// Calls `append`, with the overrides from `override_weights`.
  NamedValues append_model(const Graph& model, const std::string& prefix, NamedValues inputs);
  void set_tiling(BlendedTiling tiling);

  FrameProgram finish() &&;

 private:
  struct StateSlot {
    TensorInfo input;
    std::string next;
  };

  const FrameFormats& formats_;
  const LiveParameters& live_;
  FrameProgram program_;
  std::vector<StateSlot> states_;
  std::vector<GraphValue> statistics_;
  NamedValues computed_weights_;
  NamedTensors blended_weights_;
};

}  // namespace impasto
