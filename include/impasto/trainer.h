// Trains a model on batches that the caller supplies. This is in the library `impasto_train`.
#pragma once

#include <optional>

#include "impasto/session.h"

namespace impasto {

/// The loss function, with mean reduction. The target has the shape of the model's output.
enum class Loss : std::uint8_t {
  Squared,
  L1,
  /// Cross-entropy over axis 1 of the logits. If the model ends in a `Softmax`, the logits are its input. The
  /// target may also be integer class indices, without that axis.
  CrossEntropy,
};

struct Optimizer {
  /// Muon takes orthogonalised steps for the weights of convolutions and dense layers, and Adam's for the
  /// others. It suits new, narrow networks: its cost grows with the cube of their width.
  enum class Kind : std::uint8_t { Sgd, Adam, Muon };

  Kind kind = Kind::Adam;
  double rate = 1e-3;              ///< The learning rate.
  double momentum = 0.9;           ///< The momentum of SGD and Muon, or Adam's beta1.
  double square_momentum = 0.999;  ///< Adam's beta2.
};

struct TrainerOptions {
  Loss loss = Loss::Squared;
  Optimizer optimizer;
  /// The names of the constants to train. The default is the weights and biases of convolutions, matrix
  /// multiplications and norms, and the slopes of PReLU.
  std::vector<std::string> weights;

  /// A GAN discriminator, which adds an adversarial loss and is trained in the same steps. It outputs logits,
  /// which are positive for real pictures. If it takes enough channels, it is conditional: it receives the
  /// model's input concatenated before the picture.
  std::optional<Model> critic;
  double loss_weight = 1;  ///< The weight of `loss`, relative to the adversarial loss.

  /// fp16 means mixed precision, with fp32 master weights and dynamic loss scaling. A step whose gradients
  /// overflow changes only the loss scale.
  Precision precision = Precision::Auto;

  /// A model that replaces `loss`, such as a perceptual loss. It takes the output and the target, and the
  /// mean of its first output is the loss. Its weights are not trained.
  std::optional<Model> criterion;
};

/// The losses of one step, computed before its weight update.
struct Losses {
  float loss = 0;  ///< The value of `TrainerOptions::loss`, without `loss_weight`.
  float adversarial = 0;
  float critic = 0;
};

/// Trains a model that has one input. The loss is computed on its first output. Use a trainer from one thread
/// at a time.
///
/// After a loss that is NaN or infinite, the weights are no longer updated and every call throws.
class Trainer {
 public:
  Trainer(const Model& model, const Queue& queue, const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Queues a step, and waits only if a few are queued already. A batch of another shape makes a new plan.
  void step(const AnyTensor& input, const AnyTensor& target);
  /// Sets the learning rate for the steps that follow.
  void set_rate(double rate);
  /// Returns the losses of the steps that have completed, without waiting for the others.
  const std::vector<Losses>& losses();

  // The functions below wait for all queued steps.

  void finish();
  /// Returns the model with its current weights.
  Model model();
  /// Returns the gradients of the last step, by weight name. The critic's names start with "critic:". Saving
  /// a checkpoint or timing the steps overwrites them.
  NamedTensors gradients();

  /// Writes a checkpoint atomically. It never holds weights whose loss is NaN. `note` is free text for the
  /// caller's use. The file also loads as a model.
  void save_checkpoint(const std::filesystem::path& file, const std::string& note = {});
  /// Restores a checkpoint of the same model and options, and returns its note. The same batches then
  /// reproduce the same steps.
  std::string load_checkpoint(const std::filesystem::path& file);

  /// These two work as those of `Session` do, once a step has run. Timing changes no weights.
  const PlanInfo& plan() const;
  std::vector<double> time_steps();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Writes standard ONNX, or a .pict file if the name ends in .pict and the model is a pix2pix generator. The
/// file is written atomically.
void write_model(const std::filesystem::path& file, const Model& model);

}  // namespace impasto
