// Packs filters in the order in which a kernel reads them.
#pragma once

#include <functional>

#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {

/// Each panel becomes a matrix of [depth, output], with its outputs padded with zeros to whole units.
struct Packing {
  std::string name;  ///< Tells apart everything that `arrange` may do.
  WeightFormat format = WeightFormat::Float32;
  int unit = 1;
  std::function<Index(const Panel&)> depth;
  /// Writes the `depth` weights of one output, given its [row, column, input] in the filter.
  std::function<void(const Panel&, const float* taps, float* weights)> arrange;
  /// Consecutive weights of one output that stay together: [depth / interleave, output, interleave].
  int interleave = 1;
};

/// Keeps the filter's own order.
Packing plain_packing(const ConvWeights& filter, int unit);

constexpr int bytes_per_weight(WeightFormat format) { return format == WeightFormat::Float32 ? 4 : 2; }

class PackedWeights {
 public:
  PackedWeights() = default;
  /// Shares the packing of constant weights with any other kernel that has it.
  PackedWeights(const Convolution& conv, std::span<const Panel> panels, const Packing& packing,
                const Setup& setup);

  /// Packs computed weights as they are now.
  void refresh(const Dispatch& dispatch) const {
    if (repack_) repack_(dispatch);
  }

  /// The panels follow each other.
  const std::byte* of(Index panel) const { return first_ + offsets_[panel]; }
  const float* floats_of(Index panel) const { return reinterpret_cast<const float*>(of(panel)); }
  Index bytes() const { return offsets_.back(); }
  PackedWeightSpan numbers() const;

  /// As much of `bytes` from `next` on as there is.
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
