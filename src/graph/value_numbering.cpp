#include "graph/value_numbering.h"

#include <type_traits>

namespace impasto {
namespace {

class KeyWriter {
 public:
  KeyWriter() { key_.reserve(kUsualBytes); }

  template <class... Parts>
  KeyWriter& operator()(const Parts&... parts) {
    (add(parts), ...);
    return *this;
  }

  std::string text() const { return key_; }

 private:
  static constexpr std::size_t kUsualBytes = 256;

  template <class Number>
    requires std::is_scalar_v<Number>
  void add(Number number) {
    key_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  template <class T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }

  template <class T>
  void add(const std::optional<T>& item) {
    add(item.has_value());
    if (item) add(*item);
  }

  void add(std::span<const std::byte> bytes) {
    key_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  void add(const View& view) {
    (*this)(view.storage, view.type, view.offset, view.shape);
    for (int axis = 0; axis < view.rank(); ++axis) add(view.shape[axis] > 1 ? view.strides[axis] : 0);
  }

  void add(const Instruction& instruction) {
    add(instruction.op);
    for (const ExprArg& arg : instruction.arguments) (*this)(arg.kind, arg.index, arg.number);
  }

  std::string key_;
};

/// Adds the primitive's parameters other than its views, or returns false if it has no key. The structured
/// bindings stop compiling if a primitive gains a member.
bool add_parameters(KeyWriter& key, const Primitive& primitive) {
  const auto add = [&](const auto&... parameters) {
    key(parameters...);
    return true;
  };
  return std::visit(Overloaded{
                        [&](const Elementwise& map) {
                          const auto& [expr, arithmetic, inputs, output] = map;
                          return add(expr.instructions, arithmetic);
                        },
                        [&](const Pad& pad) {
                          const auto& [input, before, border, constant, output] = pad;
                          return add(before, border, constant);
                        },
                        [&](const Concat& concat) {
                          const auto& [inputs, axis, output] = concat;
                          return add(axis);
                        },
                        [&](const Gather& gather) {
                          const auto& [data, indices, extent, stride, output] = gather;
                          return add(extent, stride);
                        },
                        [&](const Scatter& scatter) {
                          const auto& [data, indices, updates, axis, combine, output] = scatter;
                          return add(axis, combine);
                        },
                        [&](const OneHot& hot) {
                          const auto& [indices, wrap, values, output] = hot;
                          return add(wrap);
                        },
                        [&](const TopK& top) {
                          const auto& [input, largest, output] = top;
                          return add(largest);
                        },
                        [&](const Reduce& reduce) {
                          const auto& [kind, input, output] = reduce;
                          return add(kind);
                        },
                        [](const Softmax& /*only_views*/) { return true; },
                        [](const MatMul& /*only_views*/) { return true; },
                        [](const auto& /*other*/) { return false; },
                    },
                    primitive);
}

}  // namespace

std::optional<std::string> value_key(const Primitive& primitive) {
  KeyWriter key;
  if (!add_parameters(key(primitive.index()), primitive)) return std::nullopt;
  for (const View* input : inputs_of(primitive)) key(*input);
  View output = *outputs_of(primitive)[0];
  output.storage = -1;  // The key includes the layout of the result, but not its storage.
  return key(output).text();
}

std::string value_key(const Tensor& tensor) {
  constexpr std::size_t kSampleBytes = 64;
  const std::span<const std::byte> bytes = tensor.bytes();
  KeyWriter key;
  key(tensor.type(), tensor.count());
  if (bytes.size() <= 2 * kSampleBytes) return key(bytes).text();
  return key(bytes.first(kSampleBytes), bytes.last(kSampleBytes)).text();
}

}  // namespace impasto
