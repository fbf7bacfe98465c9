// Trains a model on batches of the caller's. This is in the library `impasto_train`.
#pragma once

#include <optional>

#include "impasto/session.h"

namespace impasto {

/// Each is a mean. The target has the shape of the model's output.
enum class Loss : std::uint8_t {
  Squared,
  L1,
  /// Over axis 1 of scores, or of a last `Softmax`. The target may also be integer classes, without that
  /// axis.
  CrossEntropy,
};

struct Optimizer {
  enum class Kind : std::uint8_t { Sgd, Adam };

  Kind kind = Kind::Adam;
  double rate = 1e-3;
  double momentum = 0.9;           ///< Adam's first beta.
  double square_momentum = 0.999;  ///< Its second.
};

struct TrainerOptions {
  Loss loss = Loss::Squared;
  Optimizer optimizer;
  /// The constants to learn. By default the weights and biases of convolutions, products and norms, and the
  /// slopes of PReLU.
  std::vector<std::string> weights;

  /// Adds an adversarial loss. The critic scores real pictures above 0, and learns in the same steps. It sees
  /// the model's input before the picture, if it takes the channels of both.
  std::optional<Model> critic;
  double loss_weight = 1;  ///< Of `loss`, against that one.

  /// In fp16 the weights stay fp32, and the loss is scaled. A step whose gradients overflow changes only the
  /// scale.
  Precision precision = Precision::Auto;
};

/// Of one step, before it changed the weights.
struct Losses {
  float loss = 0;  ///< Without its weight.
  float adversarial = 0;
  float critic = 0;
};

/// Trains a model of one input by its first output. Use it from one thread at a time.
///
/// After a loss that is NaN or infinite the weights change no more, and every call throws.
class Trainer {
 public:
  Trainer(const Model& model, const Queue& queue, const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Queues a step, and waits only if a few are queued already. A batch of another shape makes a new plan.
  void step(const AnyTensor& input, const AnyTensor& target);
  /// For the steps that follow.
  void set_rate(double rate);
  /// Of the steps that are done.
  const std::vector<Losses>& losses();

  // These wait for all steps.

  void finish();
  /// With the weights so far.
  Model model();
  /// Of the last step, by the weights' names. Those of the critic start with "critic:". Saving a checkpoint
  /// or timing replaces them.
  NamedTensors gradients();

  /// The file appears whole or not at all, and never holds weights whose loss is NaN. `note` is the caller's.
  void save_checkpoint(const std::filesystem::path& file, const std::string& note = {});
  /// For the same model and options. The same batches then give the same steps. Returns the note.
  std::string load_checkpoint(const std::filesystem::path& file);

  /// As for a `Session`, once there has been a step. Timing changes no weights.
  const PlanInfo& plan() const;
  std::vector<double> time_steps();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Writes standard ONNX or, for a pix2pix generator and a name that ends so, a .pict file. It appears whole
/// or not at all.
void write_model(const std::filesystem::path& file, const Model& model);

}  // namespace impasto
