// Interpolates between the weights of two models with the same architecture, in one plan. Weight packing is
// linear, so interpolating packed weights equals packing the interpolated weights. A new mix thus costs a
// single pass over the packed weights, whichever kernels use them.
#pragma once

#include "backends/backend.h"

namespace impasto {

/// Attaches to each convolution of `program` its weights in `other`, where they differ. Both programs must be
/// lowered but not yet fused.
void pair_weights(Program& program, const Program& other);

/// The three kernels of a convolution with interpolated weights. `first` and `second` only hold the two
/// models' packed weights. `mixed` is the one that runs, and its packed weights are not shared.
struct InterpolatedKernel {
  std::unique_ptr<Kernel> first;
  std::unique_ptr<Kernel> second;
  Kernel* mixed = nullptr;
};

/// Compiles a convolution with two sets of weights, appends it to `kernels`, and returns the kernel that
/// runs.
std::unique_ptr<Kernel> compile_interpolated(Convolution conv, Backend& backend,
                                             const CompileContext& context,
                                             std::vector<InterpolatedKernel>& kernels);

/// Writes the linear interpolation of two sets of packed weights into the kernels that run.
class WeightInterpolator {
 public:
  /// `kernels` must outlive the interpolator. They start at the mix 0.
  WeightInterpolator(std::span<const InterpolatedKernel* const> kernels, Backend& backend,
                     CommandQueue& commands);

  /// Queues the interpolation for `mix`, where 0 is the first model and 1 is the second. Returns false if
  /// there is nothing to change.
  bool set(double mix, CommandQueue& commands);

 private:
  std::unique_ptr<Buffer> chunks_;
  std::int64_t chunk_count_ = 0;
  double mix_ = 0;
};

}  // namespace impasto
