// Builds new networks to train, layer by layer. This is in the library `impasto_train`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "impasto/model.h"

namespace impasto {

/// Builds a model with seeded random weights. For other operators use `ModelBuilder`, whose models can be
/// trained too.
class Network {
 public:
  enum class Activation : std::uint8_t {
    Relu,
    LeakyRelu,  ///< The negative slope is 0.2.
    PRelu,      ///< Each channel has a learned negative slope.
    Sigmoid,
    Tanh,
    Softsign,
    Softmax,  ///< Normalises over the channel axis.
  };

  /// A value of the shape [batch, channel, ...]. Extents after the channel may be `TensorInfo::kAnySize`.
  struct Layer {
    std::string name;
    Shape shape;
  };

  /// The parameters of a convolution, whose kernel is `taps` x `taps`. The input is padded by `(taps - 1) /
  /// 2` zeros on each side.
  struct Window {
    int taps = 3;
    int stride = 1;
    bool has_bias = true;
    double gain = 1;  ///< A factor on the initial weights. At 1 they preserve the variance of the input.
    bool reflects = false;  ///< Pads `convolution` by reflection, which leaves no seam at the border.
    /// Adds the identity to the initial weights of `convolution` (Dirac initialisation), with which a deep
    /// stack learns as fast as one with skip connections.
    bool passes_input = false;
  };

  /// `shape` is the shape of one sample, such as [3, 28, 28].
  explicit Network(const Shape& shape, std::uint64_t seed = 0);
  Network(Network&& other) noexcept;
  Network& operator=(Network&& other) noexcept;
  ~Network();

  Layer input() const;

  /// Computes `(x - mean) / deviation`, with one mean and one deviation per channel. They are not trained.
  Layer normalize(const Layer& x, const std::vector<float>& mean, const std::vector<float>& deviation);
  /// Adds a fully connected layer. The result is [batch, outputs].
  Layer dense(const Layer& x, std::int64_t outputs);
  /// Adds a separate fully connected layer for each channel. The result is [batch, channel, outputs].
  Layer dense_slices(const Layer& x, std::int64_t outputs);
  Layer activate(const Layer& x, Activation activation);
  Layer add(const Layer& a, const Layer& b);
  /// Concatenates along the channel axis.
  Layer join(const Layer& a, const Layer& b);

  // The layers below take images in NCHW order.
  Layer convolution(const Layer& x, std::int64_t outputs, const Window& window);
  Layer transposed_convolution(const Layer& x, std::int64_t outputs, const Window& window);
  /// Adds a PReLU whose slopes start at `slope`. Those of `Activation::PRelu` start at 0.25.
  Layer prelu(const Layer& x, float slope);
  Layer instance_norm(const Layer& x);
  Layer max_pool(const Layer& x, int side = 2);
  Layer average_pool(const Layer& x, int side = 2);
  Layer pixel_shuffle(const Layer& x, int factor);
  /// Upsamples bilinearly.
  Layer enlarge(const Layer& x, int factor);

  /// Returns the model. Its input is named "input", and its output "output".
  Model build(const Layer& output) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
