#pragma once

#include "train/objective.h"
#include "train/optimizer_step.h"
#include "train/recorded_program.h"

namespace impasto::train {

/// Holds the persistent training state on the device: the fp32 master weights, the optimiser's moments, the
/// gradients and the `StepState`. The parameters of the model and the critic are flattened into one array, so
/// that one kernel updates them all.
class ParameterStore {
 public:
  /// A slot is a flat array with one float for every weight. Only Muon has the last two.
  enum Slot : std::uint8_t { Weights, FirstMoments, SecondMoments, Gradients, Directions, Updates };
  /// The prefix of the names of the critic's weights.
  static constexpr std::string_view kCriticPrefix = "critic:";

  /// Starts from the models' own weights. `scales_loss` enables loss scaling, for precisions whose gradients
  /// can overflow.
  ParameterStore(const Objective& objective, Optimizer::Kind optimizer, Backend& backend,
                 CommandQueue& commands, bool scales_loss);

  /// Returns the locations of the inputs and outputs of the objective's program, in its order.
  std::vector<Location> ports(Location batch, Location target) const;
  Location step_state() const { return scalar(0); }
  Location loss(int index) const { return scalar(1 + index); }

  /// Queues the overflow check, the loss-scale update and the optimiser step, which follow that program.
  void enqueue_update(const Optimizer& optimizer) const;

  // The functions below wait for the device.
  NamedTensors read(Slot slot) const;
  /// `tensors` must have an entry for every weight.
  void write(Slot slot, const NamedTensors& tensors) const;
  void write(const StepState& step_state) const;

 private:
  /// The buffer starts with this many aligned places, for the `StepState` and the three losses.
  static constexpr int kScalars = 4;

  struct Entry {
    std::string name;
    Shape shape;
    std::optional<Shape> matrix;  ///< The shape as which Muon updates the weight, if it does.
    std::int64_t first = 0;       ///< The offset in a slot, in floats.
  };

  /// Appends those of the entries to the slots for which `has_matrix` is as given.
  void place_entries(bool has_matrix);
  void plan_muon(Backend& backend);

  Location scalar(int index) const { return {buffer_.get(), index * kStorageAlignment}; }
  Location location(Slot slot, std::int64_t first = 0) const {
    return {buffer_.get(), kScalars * kStorageAlignment + (slot * slot_size_ + first) * sizeof(float)};
  }

  CommandQueue& commands_;
  bool scales_loss_;
  std::vector<Entry> entries_;
  std::int64_t slot_size_ = 0;  ///< The number of floats in a slot.
  std::int64_t muon_size_ = 0;  ///< The number of floats at the start of a slot that Muon updates.
  std::unique_ptr<Buffer> buffer_;
  std::optional<RecordedProgram> orthogonalization_;
};

}  // namespace impasto::train
