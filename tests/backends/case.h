// A test case: a program of one step, with seeded random data.
#pragma once

#include <initializer_list>
#include <optional>
#include <random>
#include <vector>

#include "graph/program.h"

namespace impasto {

/// The layout of a view in its storage.
enum class Arrangement : std::uint8_t {
  Dense,
  Planar,     ///< The last axis comes second in memory, which makes an image NCHW.
  Sliced,     ///< The view is dense, except for unused elements at both ends of the last axis.
  Scattered,  ///< The axes are in any order and have gaps, and some have negative strides.
  Aligned,    ///< The view is dense, except that the last axis is padded to a multiple of eight.
};

/// A range of uniform random values, which are rounded for integer types.
struct Values {
  double low = -1.5;
  double high = 1.5;
};

/// The tolerance class of a case. Results may differ from the reference by `tolerance * (1 + |value|)`, so
/// cases keep their values near 1.
enum class Agreement : std::uint8_t {
  Exact,
  Rounding,  ///< Allows the rounding error of a few operations, or of a plain sum.
  Gemm,      ///< Allows the error of a GEMM, whose operands the precision may round.
};

/// The bytes of each storage.
using Storages = std::vector<std::vector<std::byte>>;

/// Returns bytes that are NaN in both float16 and float32, and that no arithmetic on other poison produces.
std::vector<std::byte> poison(std::size_t bytes, std::uint8_t mark);

/// Returns the position in the storage of each element, in row-major order.
std::vector<std::int64_t> element_positions(const View& view);

class Case {
 public:
  /// With `fp16`, most activations are float16.
  Case(unsigned seed, bool fp16) : random_(seed), fp16_(fp16) {}

  /// Returns a random integer in `[low, high]`.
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
  /// Returns a random shape with `rank` axes and at most `limit` elements.
  Shape any_shape(int rank, std::int64_t limit);

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (int i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[between(0, i)]);
  }

  Tensor tensor(const Shape& shape, Values values = {}, DataType type = DataType::Float32);
  /// `input` and `output` use `activation_type` unless a type is given. The gaps between elements hold
  /// poison.
  View input(const Shape& shape, Arrangement arrangement = Arrangement::Dense, Values values = {},
             std::optional<DataType> type = {});
  View output(const Shape& shape, Arrangement arrangement = Arrangement::Dense,
              std::optional<DataType> type = {});
  /// Adds a dense int32 input with the given values.
  View indices(const Shape& shape, std::span<const std::int32_t> values);
  /// Adds a dense constant with random values.
  View constant(const Shape& shape, Values values = {}, DataType type = DataType::Float32);
  /// Adds the parameters and outputs of an instance norm over `batch` images of `channels` channels.
  NormScaleShift norm_factors(std::int64_t batch, std::int64_t channels);

  const Program& program() const { return program_; }
  const Storages& memory() const { return memory_; }

 private:
  View place(DataType type, const Shape& shape, Arrangement arrangement, std::uint8_t mark);

  std::mt19937 random_;
  bool fp16_;
  Program program_;
  Storages memory_;
};

}  // namespace impasto
