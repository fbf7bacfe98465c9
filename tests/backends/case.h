// A program of one step, with seeded random data.
#pragma once

#include <initializer_list>
#include <optional>
#include <random>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// How a view lies in its storage.
enum class Arrangement : std::uint8_t {
  Dense,
  Planar,     ///< The last axis comes second in memory, which makes an image NCHW.
  Sliced,     ///< Dense, but for unused elements on both sides of the last axis.
  Scattered,  ///< Axes in any order, with gaps, some of them backwards.
  Aligned,    ///< Dense, but the last axis is padded to a multiple of eight.
};

/// Values are uniform in this range, and whole if their type is.
struct Values {
  double low = -1.5;
  double high = 1.5;
};

/// Results may differ from the reference's by `tolerance * (1 + |value|)`, so cases keep their values near 1.
enum class Agreement : std::uint8_t {
  Exact,
  Rounding,  ///< Of a few operations, or of a plain sum.
  Products,  ///< Of a sum of products, whose factors the precision may round.
};

/// The bytes of each storage.
using Storages = std::vector<std::vector<std::byte>>;

/// Bytes that are NaN in both float16 and float32, and that no arithmetic on other poison gives.
std::vector<std::byte> poison(std::size_t bytes, std::uint8_t mark);

/// The position in the storage of each element, in row-major order.
std::vector<std::int64_t> element_positions(const View& view);

class Case {
 public:
  /// With `halves`, most activations are float16.
  Case(unsigned seed, bool halves) : random_(seed), halves_(halves) {}

  /// From `low` to `high`, both included.
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1U)); }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }
  double number(Values values = {});
  Arrangement any_arrangement();
  DataType any_type();
  DataType activation_type();
  /// Of `rank` axes and at most `limit` elements.
  Shape any_shape(int rank, std::int64_t limit);

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (int i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[between(0, i)]);
  }

  Tensor tensor(const Shape& shape, Values values = {});
  /// Views are activations unless a type is given. What lies between their elements is poison.
  View input(const Shape& shape, Arrangement arrangement = Arrangement::Dense, Values values = {},
             std::optional<DataType> type = {});
  View output(const Shape& shape, Arrangement arrangement = Arrangement::Dense,
              std::optional<DataType> type = {});
  /// Dense int32.
  View indices(const Shape& shape, std::span<const std::int32_t> values);
  /// Dense float32.
  View constant(const Shape& shape, Values values = {});
  /// For images of `batch` x `channels`.
  NormScaleShift norm_factors(std::int64_t batch, std::int64_t channels);

  const Program& program() const { return program_; }
  const Storages& memory() const { return memory_; }

 private:
  View place(DataType type, const Shape& shape, Arrangement arrangement, std::uint8_t mark);

  std::mt19937 random_;
  bool halves_;
  Program program_;
  Storages memory_;
};

}  // namespace impasto
