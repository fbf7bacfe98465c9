// Two models of one shape in one plan. Packing is linear, so a mix of packed weights is the packing of their
// mix: a new one is a single pass over the weights, whatever the kernels.
#pragma once

#include "backends/backend.h"

namespace impasto {

/// Gives each convolution of `program` its weights in `other`, where they differ. Both are as lowered.
void pair_weights(Program& program, const Program& other);

/// The kernels of a convolution that has other weights. Only `mixed` runs, and it shares its weights with
/// nobody.
struct Blend {
  std::unique_ptr<Kernel> first;
  std::unique_ptr<Kernel> second;
  Kernel* mixed = nullptr;
};

/// Appends to `blends`, and gives the kernel that runs.
std::unique_ptr<Kernel> compile_blend(Convolution conv, Backend& backend, const CompileContext& context,
                                      std::vector<Blend>& blends);

class Mixer {
 public:
  /// The blends outlive it, and start at the share 0.
  Mixer(std::span<const Blend* const> blends, Backend& backend, CommandQueue& commands);

  /// Queues the mix, unless it is the current one, and says whether it did. 1 is the second model.
  bool set(double share, CommandQueue& commands);

 private:
  std::unique_ptr<Buffer> chunks_;
  std::int64_t chunk_count_ = 0;
  double share_ = 0;
};

}  // namespace impasto
