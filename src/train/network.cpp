#include "impasto/network.h"

#include <cmath>

#include "base/fail.h"
#include "base/rng.h"
#include "graph/graph_builder.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

using Layer = Network::Layer;
using Ints = std::vector<std::int64_t>;

constexpr int kOpset = 17;
constexpr std::int64_t kAny = TensorInfo::kAnySize;

void require_positive(std::string_view what, std::int64_t number) {
  if (number < 1) fail("{} cannot be {}", what, number);
}

/// Returns the shape of an image with `channels` channels, in which each known side has become `side(old)`.
template <class Side>
Shape image_shape(const Layer& x, std::int64_t channels, const Side& side) {
  if (x.shape.size() != 4) fail("this layer takes images, not the shape {}", to_string(x.shape));
  require_positive("the number of channels", channels);
  Shape shape{kAny, channels};
  for (const std::int64_t old : {x.shape[2], x.shape[3]}) {
    if (old != kAny && side(old) < 1) fail("the shape {} is too small for this layer", to_string(x.shape));
    shape.push_back(old == kAny ? kAny : side(old));
  }
  return shape;
}

std::int64_t count_from(const Layer& x, int axis) {
  const Shape rest(x.shape.begin() + axis, x.shape.end());
  if (std::ranges::count(rest, kAny) > 0)
    fail("a dense layer needs a known size, not {}", to_string(x.shape));
  return element_count(rest);
}

/// Returns the shape of a constant that broadcasts one value per channel.
Shape per_channel(const Layer& x) {
  Shape shape(x.shape.size() - 1, 1);
  shape[0] = x.shape[1];
  return shape;
}

int padding_of(const Network::Window& window) {
  require_positive("the number of taps", window.taps);
  require_positive("a stride", window.stride);
  return (window.taps - 1) / 2;
}

/// Adds 1 to the tap at row and column `centre` from each input channel to the output of the same index.
void add_identity(Tensor& weights, std::int64_t centre) {
  const Shape& shape = weights.shape();
  for (std::int64_t channel = 0; channel < std::min(shape[0], shape[1]); ++channel)
    weights.values<float>()[((channel * shape[1] + channel) * shape[2] + centre) * shape[3] + centre] += 1;
}

}  // namespace

class Network::State {
 public:
  using NodeAttributes = GraphBuilder::NodeAttributes;

  State(Shape shape, std::uint64_t seed) : rng_(seed) {
    if (shape.empty() || shape[0] < 1) fail("a sample of shape {} has no channels", to_string(shape));
    shape.insert(shape.begin(), kAny);
    builder.input({"input", DataType::Float32, shape});
  }

  /// Checkpoints store weights by name, so the names must stay as they are.
  std::string next_name(std::string_view kind) const {
    return fmt::format("{}_{}", kind, builder.node_count());
  }

  Layer add(const std::string& op, const std::vector<std::string>& inputs, Shape shape,
            NodeAttributes attributes = {}) {
    std::vector<GraphValue> values;
    values.reserve(inputs.size());
    for (const std::string& name : inputs) values.push_back(name.empty() ? GraphValue() : builder.find(name));
    return {builder.node(op, values, std::move(attributes), next_name(op)).name, std::move(shape)};
  }

  std::string constant(std::string_view kind, const Tensor& tensor) {
    return builder.constant(tensor, next_name(kind)).name;
  }

  std::string filled(std::string_view kind, const Shape& shape, float value) {
    return constant(kind, Tensor::floats(shape, std::vector(element_count(shape), value)));
  }

  /// Returns weights with LeCun uniform initialisation, whose variance is `gain^2 / fan_in`.
  Tensor random(const Shape& shape, double fan_in, double gain) {
    Tensor tensor(DataType::Float32, shape);
    const double bound = gain * std::sqrt(3 / fan_in);
    rng_.fill(tensor.values<float>(), -bound, bound);
    return tensor;
  }

  std::string weights(const Shape& shape, double fan_in, double gain = 1) {
    return constant("weights", random(shape, fan_in, gain));
  }

  Layer convolve(const std::string& op, std::vector<std::string> inputs, const Shape& shape,
                 const Window& window, NodeAttributes attributes = {}) {
    if (window.has_bias) inputs.push_back(filled("bias", {shape[1]}, 0));
    attributes.insert({{"kernel_shape", Ints(2, window.taps)},
                       {"strides", Ints(2, window.stride)},
                       {"pads", Ints(4, padding_of(window))}});
    return add(op, inputs, shape, std::move(attributes));
  }

  Layer pool(const std::string& op, const Layer& x, int side) {
    require_positive("a pool's side", side);
    return add(op, {x.name}, image_shape(x, x.shape[1], [&](std::int64_t old) { return old / side; }),
               {{"kernel_shape", Ints(2, side)}, {"strides", Ints(2, side)}});
  }

  GraphBuilder builder{kOpset};

 private:
  Rng rng_;
};

Network::Network(const Shape& shape, std::uint64_t seed) : state_(std::make_unique<State>(shape, seed)) {}
Network::Network(Network&& other) noexcept = default;
Network& Network::operator=(Network&& other) noexcept = default;
Network::~Network() = default;

Layer Network::input() const { return {"input", state_->builder.graph().inputs[0].shape}; }

Layer Network::normalize(const Layer& x, const std::vector<float>& mean,
                         const std::vector<float>& deviation) {
  if (std::ranges::count(deviation, 0) > 0) fail("a deviation cannot be 0");
  const Layer centred =
      state_->add("Sub", {x.name, state_->constant("mean", Tensor::floats(per_channel(x), mean))}, x.shape);
  return state_->add("Div",
                     {centred.name, state_->constant("deviation", Tensor::floats(per_channel(x), deviation))},
                     x.shape);
}

Layer Network::dense(const Layer& x, std::int64_t outputs) {
  require_positive("the number of outputs", outputs);
  const std::int64_t inputs = count_from(x, 1);
  const Layer flat = x.shape.size() == 2 ? x : state_->add("Flatten", {x.name}, {kAny, inputs});
  return state_->add("Gemm",
                     {flat.name, state_->weights({inputs, outputs}, static_cast<double>(inputs)),
                      state_->filled("bias", {outputs}, 0)},
                     {kAny, outputs});
}

Layer Network::dense_slices(const Layer& x, std::int64_t outputs) {
  require_positive("the number of outputs", outputs);
  const std::int64_t slices = x.shape[1];
  const std::int64_t inputs = count_from(x, 2);
  const Layer rows =
      state_->add("Reshape", {x.name, state_->constant("shape", Tensor::integers({0, slices, inputs}))}, {});
  const Layer sums = state_->add(
      "Einsum", {rows.name, state_->weights({slices, inputs, outputs}, static_cast<double>(inputs))}, {},
      {{"equation", "bsi,sio->bso"}});
  return state_->add("Add", {sums.name, state_->filled("bias", {slices, outputs}, 0)},
                     {kAny, slices, outputs});
}

Layer Network::activate(const Layer& x, Activation activation) {
  const auto plain = [&](const std::string& op, State::NodeAttributes attributes = {}) {
    return state_->add(op, {x.name}, x.shape, std::move(attributes));
  };
  switch (activation) {
    case Activation::Relu: return plain("Relu");
    case Activation::LeakyRelu: return plain("LeakyRelu", {{"alpha", 0.2F}});
    case Activation::PRelu: return prelu(x, 0.25F);
    case Activation::Sigmoid: return plain("Sigmoid");
    case Activation::Tanh: return plain("Tanh");
    case Activation::Softsign: return plain("Softsign");
    default: return plain("Softmax", {{"axis", std::int64_t{1}}});
  }
}

Layer Network::prelu(const Layer& x, float slope) {
  return state_->add("PRelu", {x.name, state_->filled("slopes", per_channel(x), slope)}, x.shape);
}

Layer Network::add(const Layer& a, const Layer& b) {
  if (a.shape != b.shape) fail("shapes {} and {} cannot be added", to_string(a.shape), to_string(b.shape));
  return state_->add("Add", {a.name, b.name}, a.shape);
}

Layer Network::join(const Layer& a, const Layer& b) {
  Shape shape = a.shape;
  shape[1] = b.shape[1];
  if (shape != b.shape) fail("shapes {} and {} cannot be joined", to_string(a.shape), to_string(b.shape));
  shape[1] += a.shape[1];
  return state_->add("Concat", {a.name, b.name}, shape, {{"axis", std::int64_t{1}}});
}

Layer Network::convolution(const Layer& x, std::int64_t outputs, const Window& window) {
  const int growth = 2 * padding_of(window) - window.taps + window.stride;
  const Shape shape =
      image_shape(x, outputs, [&](std::int64_t old) { return (old + growth) / window.stride; });
  const double fan_in = static_cast<double>(x.shape[1]) * window.taps * window.taps;
  std::string input = x.name;
  State::NodeAttributes attributes;
  if (window.reflects) {
    const std::int64_t pad = padding_of(window);
    const std::string pads = state_->constant("pads", Tensor::integers({0, 0, pad, pad, 0, 0, pad, pad}));
    input = state_->add("Pad", {input, pads}, {}, {{"mode", "reflect"}}).name;
    attributes["pads"] = Ints(4, 0);
  }
  Tensor weights = state_->random({outputs, x.shape[1], window.taps, window.taps}, fan_in, window.gain);
  if (window.passes_input) add_identity(weights, padding_of(window));
  return state_->convolve("Conv", {input, state_->constant("weights", weights)}, shape, window,
                          std::move(attributes));
}

Layer Network::transposed_convolution(const Layer& x, std::int64_t outputs, const Window& window) {
  const int shortfall = 2 * padding_of(window) - window.taps + window.stride;
  const Shape shape =
      image_shape(x, outputs, [&](std::int64_t old) { return old * window.stride - std::min(shortfall, 0); });
  const double fan_in =
      static_cast<double>(x.shape[1]) * std::pow(static_cast<double>(window.taps) / window.stride, 2);
  return state_->convolve(
      "ConvTranspose",
      {x.name, state_->weights({x.shape[1], outputs, window.taps, window.taps}, fan_in, window.gain)}, shape,
      window, {{"output_padding", Ints(2, std::max(shortfall, 0))}});
}

Layer Network::instance_norm(const Layer& x) {
  const Shape shape = image_shape(x, x.shape[1], std::identity{});
  return state_->add("InstanceNormalization",
                     {x.name, state_->filled("scale", {shape[1]}, 1), state_->filled("bias", {shape[1]}, 0)},
                     shape);
}

Layer Network::max_pool(const Layer& x, int side) { return state_->pool("MaxPool", x, side); }

Layer Network::average_pool(const Layer& x, int side) { return state_->pool("AveragePool", x, side); }

Layer Network::pixel_shuffle(const Layer& x, int factor) {
  const std::int64_t block = std::int64_t{factor} * factor;
  if (factor < 1 || x.shape[1] % block != 0)
    fail("{} channels do not make blocks of {}x{}", x.shape[1], factor, factor);
  return state_->add("DepthToSpace", {x.name},
                     image_shape(x, x.shape[1] / block, [&](std::int64_t old) { return old * factor; }),
                     {{"blocksize", std::int64_t{factor}}, {"mode", "CRD"}});
}

Layer Network::enlarge(const Layer& x, int factor) {
  require_positive("a factor", factor);
  const auto scale = static_cast<float>(factor);
  return state_->add(
      "Resize", {x.name, "", state_->constant("scales", Tensor::floats({4}, {1, 1, scale, scale}))},
      image_shape(x, x.shape[1], [&](std::int64_t old) { return old * factor; }), {{"mode", "linear"}});
}

Model Network::build(const Layer& output) const {
  GraphBuilder builder = state_->builder;
  builder.output(builder.alias(builder.find(output.name), "output"), output.shape);
  Graph graph = std::move(builder).graph();
  graph.producer = "Impasto";
  return Internals::make_model(std::move(graph));
}

}  // namespace impasto
