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

struct Formats {
  TextureFormat frame;
  TextureFormat result;

  bool operator==(const Formats&) const = default;
};

/// A number that each frame computes beside its result, and that comes back to the host.
enum class Statistic : std::uint8_t {
  Mean,  ///< The mean of the model's output, which is finite only if all of the output is.
  Min,
  Max,
  NonFinite,  ///< Above 0 if the frame held NaN or infinity.
};

/// The parameters that the user has changed between frames, by key. The others are constants of the graph,
/// where they fold into weights and expressions.
using LiveParameters = std::map<std::string, DeviceTensor, std::less<>>;

/// All that a frame's stages have built.
struct FrameProgram {
  /// Its inputs are the planes of each frame, `other_inputs` and the states. Its outputs are the planes of
  /// the result, one float32 tensor of the statistics, and the next states.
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
  /// Both arguments must outlive it.
  FrameGraph(const Formats& formats, const LiveParameters& live) : formats_(formats), live_(live) {}

  const Formats& formats() const { return formats_; }

  /// Adds an input that holds this tensor in each frame, unless one of this name is there already.
  GraphValue bound_input(const std::string& name, const DeviceTensor& tensor);
  bool is_live(std::string_view key) const { return live_.contains(key); }
  /// Gives the live parameter of this key as an input or, if there is none, `value` as a constant.
  GraphValue parameter(const std::string& key, const Tensor& value);
  /// Adds an input for a picture of the user's, which a live parameter of this key replaces, and decodes it.
  ColourAlpha picture(const std::string& key, const Tensor& frame);

  /// Adds a value that is zeros of `initial_shape` in the first frame, and then what `set_next` gave it in
  /// the frame before.
  GraphValue state(const TensorInfo& declared, const Shape& initial_shape);
  ImageValue image_state(const std::string& name, std::int64_t channels, Size size);
  void set_next(const GraphValue& state, const GraphValue& next);

  /// Reduces a value with an ONNX operator such as "ReduceMean", and has the result come back to the host.
  GraphValue statistic(Statistic kind, const std::string& reduction, const GraphValue& value);

  /// Replaces weights of the model that `append_model` takes next: by values of this graph, and by pairs that
  /// are interpolated as they are packed.
  void override_weights(NamedValues computed, NamedTensors blended);
  /// Calls `append` with those overrides.
  NamedValues append_model(const Graph& model, const std::string& prefix, NamedValues inputs);
  void set_tiling(BlendedTiling tiling);

  FrameProgram finish() &&;

 private:
  struct State {
    TensorInfo input;
    std::string next;
  };

  const Formats& formats_;
  const LiveParameters& live_;
  FrameProgram program_;
  std::vector<State> states_;
  std::vector<GraphValue> statistics_;
  NamedValues computed_weights_;
  NamedTensors blended_weights_;
};

}  // namespace impasto
