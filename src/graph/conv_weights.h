#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/view.h"

namespace impasto {

/// The weights of a convolution, as a lazy sequence of transforms of a model constant.
///
/// Passes transform weights freely (they fold scales in, or split them into sub-pixel phases) without reading
/// any. A back end reads them only if it has no packed weights under `key()` yet, which is why a new input
/// size plans quickly.
class ConvWeights {
 public:
  struct Extents {
    int outputs = 0;
    int rows = 0;
    int columns = 0;
    int inputs = 0;  ///< The number of input channels per group.

    std::int64_t per_output() const { return std::int64_t{rows} * columns * inputs; }
    std::int64_t count() const { return outputs * per_output(); }
  };

  /// The taps of one axis in one phase: entry `k` lists the old taps whose sum is the new tap `k`. An empty
  /// list makes a tap of zeros.
  using TapSums = std::vector<std::vector<int>>;

  ConvWeights() = default;
  /// `layout` views the floating-point tensor `weights` as [groups, outputs per group, rows, columns,
  /// inputs].
  ConvWeights(const Tensor& weights, const View& layout);
  /// Describes weights that are computed at run time. They can be read only through the result of `over`.
  explicit ConvWeights(const View& layout);

  const Extents& extents() const { return extents_; }
  /// Returns a cache key. Equal keys mean equal weights, for as long as a copy of either object lives.
  const std::string& key() const { return key_; }

  /// Writes the weights of one output channel as [rows, columns, inputs]. It is thread-safe.
  void read(int output, std::span<float> weights) const { (*read_)(elements_.get(), output, weights); }

  /// Returns the same transforms applied to other elements, which must outlive the result. The result has no
  /// valid key.
  ConvWeights over(const void* elements) const;

  /// Appends the output channels of `other`, which has the same taps and input channels. Neither may be
  /// computed at run time.
  ConvWeights concatenated_with(const ConvWeights& other) const;
  /// Multiplies output channel `m` by `gains[m]`.
  ConvWeights scaled(std::vector<float> gains) const;
  /// Permutes, selects or repeats output channels: the new channel `m` is the old channel `order[m]`.
  ConvWeights reordered(std::vector<int> order) const;
  /// Makes the polyphase decomposition, with one set of output channels for each phase, ordered [row phase,
  /// column phase, old output]. All phases of an axis have the same number of taps.
  ConvWeights phased(std::vector<TapSums> row_phases, std::vector<TapSums> column_phases) const;
  /// `with_mapped_taps` replaces the weights of each tap by the `inputs` weights that `map(old, new)` writes.
  /// `name` identifies the map in the cache key.
  using TapMap = std::function<void(std::span<const float>, std::span<float>)>;
  ConvWeights with_mapped_taps(int inputs, const std::string& name, TapMap map) const;

 private:
  using ReadFunction = std::function<void(const void* elements, int output, std::span<float>)>;
  ConvWeights derived(Extents extents, std::string key, ReadFunction read) const;

  Extents extents_;
  std::string key_;
  std::shared_ptr<const void> elements_;
  std::shared_ptr<const ReadFunction> read_;
};

}  // namespace impasto
