// Packs convolution weights in the order in which a microkernel reads them.
#pragma once

#include <functional>

#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {

/// Describes a packed layout. Each panel becomes a [K, output] matrix, with its outputs zero-padded to a
/// multiple of `unit`.
struct Packing {
  std::string name;  ///< A part of the cache key, which must distinguish every behaviour of `arrange`.
  WeightFormat format = WeightFormat::Float32;
  int unit = 1;
  std::function<Index(const Panel&)> k_size;
  /// Writes the `k_size` weights of one output, given its filter as [row, column, input].
  std::function<void(const Panel&, const float* taps, float* weights)> arrange;
  /// The number of consecutive weights of one output that stay adjacent. The layout is [K / interleave,
  /// output, interleave].
  int interleave = 1;
};

/// Returns a packing that keeps the filter's own order along K.
Packing plain_packing(const ConvWeights& filter, int unit);

constexpr int bytes_per_weight(WeightFormat format) { return format == WeightFormat::Float32 ? 4 : 2; }

class PackedWeights {
 public:
  PackedWeights() = default;
  /// Packs constant weights, or shares them with any other kernel that has the same packing.
  PackedWeights(const Convolution& conv, std::span<const Panel> panels, const Packing& packing,
                const Setup& setup);

  /// Packs computed weights again from their current values. It does nothing for constant weights.
  void refresh(const Dispatch& dispatch) const {
    if (repack_) repack_(dispatch);
  }

  /// Returns a panel's weights. The panels are contiguous in memory.
  const std::byte* of(Index panel) const { return first_ + offsets_[panel]; }
  const float* floats_of(Index panel) const { return reinterpret_cast<const float*>(of(panel)); }
  Index bytes() const { return offsets_.back(); }
  PackedWeightSpan as_span() const;

  /// Returns `bytes` bytes from `next` on for prefetching, clamped to the end of the weights.
  std::span<const std::byte> upcoming(const std::byte* next, Index bytes) const {
    return {next, std::min(next + bytes, first_ + offsets_.back())};
  }

 private:
  std::shared_ptr<const std::unique_ptr<Buffer>> buffer_;
  std::function<void(const Dispatch&)> repack_;
  const std::byte* first_ = nullptr;
  std::vector<Index> offsets_{0};
  WeightFormat format_ = WeightFormat::Float32;
};

}  // namespace impasto::cpu
