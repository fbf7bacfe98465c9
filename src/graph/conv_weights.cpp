#include "graph/conv_weights.h"

#include <algorithm>

#include "base/elements.h"

namespace impasto {
namespace {

template <class T>
void append(std::string& key, const T& value) {
  static_assert(std::is_scalar_v<T>);
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

template <class T>
void append(std::string& key, const std::vector<T>& values) {
  append(key, values.size());
  for (const T& value : values) append(key, value);
}

template <class... Parts>
std::string extended(std::string key, const Parts&... parts) {
  (append(key, parts), ...);
  return key;
}

template <class Stored>
void read_strided(const Stored* first, const View& layout, float* weights) {
  const std::int64_t inputs = layout.shape[4];
  const std::int64_t input_stride = layout.strides[4];
  if (input_stride == 1) {
    for (std::int64_t row = 0; row < layout.shape[2]; ++row) {
      for (std::int64_t column = 0; column < layout.shape[3]; ++column) {
        const Stored* tap = first + row * layout.strides[2] + column * layout.strides[3];
        if constexpr (std::is_same_v<Stored, float>) {
          weights = std::copy_n(tap, inputs, weights);
        } else {
          weights = std::transform(tap, tap + inputs, weights, convert<float, Stored>);
        }
      }
    }
    return;
  }
  // Files store the taps of an input channel together (OIHW), so reading a few channels at a time fetches
  // each cache line once.
  constexpr std::int64_t kInputsAtOnce = 8;
  for (std::int64_t begin = 0; begin < inputs; begin += kInputsAtOnce) {
    const std::int64_t end = std::min(begin + kInputsAtOnce, inputs);
    float* to = weights;
    for (std::int64_t row = 0; row < layout.shape[2]; ++row) {
      for (std::int64_t column = 0; column < layout.shape[3]; ++column, to += inputs) {
        const Stored* tap = first + row * layout.strides[2] + column * layout.strides[3];
        for (std::int64_t input = begin; input < end; ++input)
          to[input] = convert<float>(tap[input * input_stride]);
      }
    }
  }
}

}  // namespace

ConvWeights::ConvWeights(const View& layout)
    : extents_{static_cast<int>(layout.shape[0] * layout.shape[1]), static_cast<int>(layout.shape[2]),
               static_cast<int>(layout.shape[3]), static_cast<int>(layout.shape[4])},
      read_(std::make_shared<const ReadFunction>(
          [layout](const void* elements, int output, std::span<float> out) {
            const std::int64_t first = layout.offset + output / layout.shape[1] * layout.strides[0] +
                                       output % layout.shape[1] * layout.strides[1];
            with_element_type(layout.type, [&]<class Stored>(Stored) {
              read_strided(static_cast<const Stored*>(elements) + first, layout, out.data());
            });
          })) {}

ConvWeights::ConvWeights(const Tensor& weights, const View& layout) : ConvWeights(layout) {
  key_ = extended("", weights.bytes().data(), layout.offset, layout.shape, layout.strides);
  elements_ = {std::make_shared<Tensor>(weights), weights.bytes().data()};
}

ConvWeights ConvWeights::derived(Extents extents, std::string key, ReadFunction read) const {
  ConvWeights result;
  result.extents_ = extents;
  result.key_ = std::move(key);
  result.elements_ = elements_;
  result.read_ = std::make_shared<const ReadFunction>(std::move(read));
  return result;
}

ConvWeights ConvWeights::over(const void* elements) const {
  ConvWeights result;
  result.extents_ = extents_;
  result.elements_ = {std::shared_ptr<const void>(), elements};
  result.read_ = read_;
  return result;
}

ConvWeights ConvWeights::concatenated_with(const ConvWeights& other) const {
  Extents extents = extents_;
  extents.outputs += other.extents_.outputs;
  return derived(
      extents, extended(key_, 'f', other.key_.size()) + other.key_,
      [read = read_, own = extents_.outputs, other](const void* elements, int output, std::span<float> out) {
        output < own ? (*read)(elements, output, out) : other.read(output - own, out);
      });
}

ConvWeights ConvWeights::scaled(std::vector<float> gains) const {
  std::string key = extended(key_, 's', gains);
  return derived(
      extents_, std::move(key),
      [read = read_, factors = std::move(gains)](const void* elements, int output, std::span<float> out) {
        (*read)(elements, output, out);
        for (float& weight : out) weight *= factors[output];
      });
}

ConvWeights ConvWeights::reordered(std::vector<int> order) const {
  std::string key = extended(key_, 'r', order);
  const Extents extents{static_cast<int>(order.size()), extents_.rows, extents_.columns, extents_.inputs};
  return derived(
      extents, std::move(key),
      [read = read_, old = std::move(order)](const void* elements, int output, std::span<float> out) {
        (*read)(elements, old[output], out);
      });
}

ConvWeights ConvWeights::phased(std::vector<TapSums> row_phases, std::vector<TapSums> column_phases) const {
  const Extents extents{static_cast<int>(extents_.outputs * row_phases.size() * column_phases.size()),
                        static_cast<int>(row_phases[0].size()), static_cast<int>(column_phases[0].size()),
                        extents_.inputs};
  std::string key = extended(key_, 'p', row_phases, column_phases);
  return derived(
      extents, std::move(key),
      [read = read_, old = extents_, rows = std::move(row_phases), columns = std::move(column_phases)](
          const void* elements, int output, std::span<float> out) {
        std::vector<float> whole(old.per_output());
        (*read)(elements, output % old.outputs, whole);
        const std::size_t phase = output / old.outputs;
        std::ranges::fill(out, 0.0F);
        float* sum = out.data();
        for (const std::vector<int>& old_rows : rows[phase / columns.size()]) {
          for (const std::vector<int>& old_columns : columns[phase % columns.size()]) {
            for (const int row : old_rows) {
              for (const int column : old_columns) {
                const float* tap = &whole[(std::int64_t{row} * old.columns + column) * old.inputs];
                std::transform(tap, tap + old.inputs, sum, sum, std::plus{});
              }
            }
            sum += old.inputs;
          }
        }
      });
}

ConvWeights ConvWeights::with_mapped_taps(int inputs, const std::string& name, TapMap map) const {
  return derived(
      {extents_.outputs, extents_.rows, extents_.columns, inputs}, extended(key_, 'm', name.size()) + name,
      [read = read_, old = extents_, inputs, of_tap = std::move(map)](const void* elements, int output,
                                                                      std::span<float> out) {
        std::vector<float> whole(old.per_output());
        (*read)(elements, output, whole);
        for (std::int64_t tap = 0; tap < std::int64_t{old.rows} * old.columns; ++tap)
          of_tap(std::span(whole).subspan(tap * old.inputs, old.inputs), out.subspan(tap * inputs, inputs));
      });
}

}  // namespace impasto
