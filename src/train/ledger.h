#pragma once

#include "train/descent.h"
#include "train/objective.h"

namespace impasto::train {

/// All that training keeps on the device. The weights of both models lie in one array, so one loop updates
/// them.
class Ledger {
 public:
  /// Each has a float for every weight.
  enum Sheet : std::uint8_t { Weights, Means, Squares, Gradients, SheetCount };
  /// The names of the critic's weights start with this.
  static constexpr std::string_view kCritic = "critic:";

  /// It starts with the models' weights. `scales` is for precisions whose gradients can overflow.
  Ledger(const Objective& objective, Backend& backend, CommandQueue& commands, bool scales);

  /// The inputs and outputs of the objective's program.
  std::vector<Location> ports(Location batch, Location target) const;
  Location tally() const { return slot(0); }
  Location loss(int index) const { return slot(1 + index); }

  /// Queues the loops that follow that program.
  void descend(const Optimizer& optimizer) const;

  // These wait.
  NamedTensors read(Sheet sheet) const;
  /// `tensors` has each of the weights.
  void write(Sheet sheet, const NamedTensors& tensors) const;
  void write(const Tally& tally) const;

 private:
  static constexpr int kSlots = 4;

  struct Entry {
    std::string name;
    Shape shape;
    std::int64_t first = 0;
  };

  Location slot(int index) const { return {buffer_.get(), index * kStorageAlignment}; }
  Location place(Sheet sheet, std::int64_t first = 0) const {
    return {buffer_.get(), kSlots * kStorageAlignment + (sheet * floats_ + first) * sizeof(float)};
  }

  CommandQueue& commands_;
  bool scales_;
  std::vector<Entry> entries_;
  std::int64_t floats_ = 0;  ///< In a sheet.
  std::unique_ptr<Buffer> buffer_;
};

}  // namespace impasto::train
