// New networks to train, a layer at a time. This is in the library `impasto_train`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "impasto/model.h"

namespace impasto {

/// Builds a model with seeded random weights. For other operators there is `ModelBuilder`, whose models train
/// too.
class Network {
 public:
  enum class Activation : std::uint8_t {
    Relu,
    LeakyRelu,  ///< With the slope 0.2.
    PRelu,      ///< With a learned slope for each channel.
    Sigmoid,
    Tanh,
    Softsign,
    Softmax,  ///< Over the channels.
  };

  /// A value of the shape [batch, channel, ...]. Extents after the channel may be `TensorInfo::kAnySize`.
  struct Layer {
    std::string name;
    Shape shape;
  };

  /// Padded by `(taps - 1) / 2` zeros on each side.
  struct Window {
    int taps = 3;
    int stride = 1;
    bool has_bias = true;
    double gain = 1;  ///< On the first weights, which otherwise keep the size of the values.
  };

  /// `shape` is that of one sample, such as [3, 28, 28].
  explicit Network(const Shape& shape, std::uint64_t seed = 0);
  Network(Network&& other) noexcept;
  Network& operator=(Network&& other) noexcept;
  ~Network();

  Layer input() const;

  /// `(x - mean) / deviation`, with one of each for every channel. They are not learned.
  Layer normalize(const Layer& x, const std::vector<float>& mean, const std::vector<float>& deviation);
  /// Gives [batch, outputs].
  Layer dense(const Layer& x, std::int64_t outputs);
  /// A dense layer of its own for each channel. Gives [batch, channel, outputs].
  Layer dense_slices(const Layer& x, std::int64_t outputs);
  Layer activate(const Layer& x, Activation activation);
  Layer add(const Layer& a, const Layer& b);
  /// Along the channels.
  Layer join(const Layer& a, const Layer& b);

  // For images, which are [batch, channel, row, column].
  Layer convolution(const Layer& x, std::int64_t outputs, const Window& window);
  Layer transposed_convolution(const Layer& x, std::int64_t outputs, const Window& window);
  Layer instance_norm(const Layer& x);
  Layer max_pool(const Layer& x, int side = 2);
  Layer average_pool(const Layer& x, int side = 2);
  Layer pixel_shuffle(const Layer& x, int factor);
  /// Bilinearly.
  Layer enlarge(const Layer& x, int factor);

  /// Its input is named "input", and its output "output".
  Model build(const Layer& output) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
