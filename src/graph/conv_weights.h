#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/view.h"

namespace impasto {

/// The weights of a convolution, as a recipe over a constant of the model.
///
/// Planning rearranges weights freely (scales folded in, sub-pixel phases) and touches none of them. A back
/// end reads them only when it has no packing under `key()` yet, which is why a new size plans quickly.
class ConvWeights {
 public:
  struct Extents {
    int outputs = 0;
    int rows = 0;
    int columns = 0;
    int inputs = 0;  ///< Per group.

    std::int64_t per_output() const { return std::int64_t{rows} * columns * inputs; }
    std::int64_t count() const { return outputs * per_output(); }
  };

  /// For one axis and phase: `taps[k]` lists the old taps whose sum is the new tap `k`. It may be empty.
  using TapSums = std::vector<std::vector<int>>;

  ConvWeights() = default;
  /// `layout` views the real tensor `weights` as [groups, outputs per group, rows, columns, inputs].
  ConvWeights(const Tensor& weights, const View& layout);
  /// For weights that are computed. Only what `over` gives can be read.
  explicit ConvWeights(const View& layout);

  const Extents& extents() const { return extents_; }
  /// Equal keys mean equal weights, for as long as a copy of either filter lives.
  const std::string& key() const { return key_; }

  /// Writes the weights of one output as [rows, columns, inputs]. Safe to call from several threads.
  void read(int output, std::span<float> weights) const { (*read_)(elements_.get(), output, weights); }

  /// The same recipe over other elements, which outlive it. Its key means nothing.
  ConvWeights over(const void* elements) const;

  /// Its outputs, and then those of a filter with the same taps and inputs. Neither is computed.
  ConvWeights followed_by(const ConvWeights& other) const;
  /// Output `m` is multiplied by `gains[m]`.
  ConvWeights scaled(std::vector<float> gains) const;
  /// Output `m` is the old output `order[m]`.
  ConvWeights reordered(std::vector<int> order) const;
  /// One set of outputs for each phase, ordered [row phase, column phase, old output].
  /// The phases of an axis all have the same number of taps.
  ConvWeights phased(std::vector<TapSums> row_phases, std::vector<TapSums> column_phases) const;
  /// Each tap's weights become `inputs` others, as `map(old, new)` writes them. `name` tells maps apart.
  using TapMap = std::function<void(std::span<const float>, std::span<float>)>;
  ConvWeights with_mapped_taps(int inputs, const std::string& name, TapMap map) const;

 private:
  using Reader = std::function<void(const void* elements, int output, std::span<float>)>;
  ConvWeights derived(Extents extents, std::string key, Reader read) const;

  Extents extents_;
  std::string key_;
  std::shared_ptr<const void> elements_;
  std::shared_ptr<const Reader> read_;
};

}  // namespace impasto
