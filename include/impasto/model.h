#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

/// What a model file says of itself.
struct ModelInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::string producer;
  int opset = 0;
  std::int64_t parameter_count = 0;
  std::map<std::string, std::string> metadata;
  /// Every operator, attribute and element type in it that Impasto cannot run.
  std::vector<std::string> unsupported;
};

/// A network and its weights. It never changes, so threads and sessions share it; copies are cheap.
class Model {
 public:
  /// Reads an ONNX or a .pict file. One that needs anything unsupported is refused with the full list.
  static Model load(const std::filesystem::path& file);
  /// Reads one from memory. External weights are looked for in `folder`.
  static Model from_bytes(std::span<const std::byte> bytes, const std::filesystem::path& folder = {});
  /// Describes a file, even one that `load` refuses as unsupported.
  static ModelInfo inspect(const std::filesystem::path& file);

  const ModelInfo& info() const;

  /// The names of the values that its nodes give, in the order in which they are computed.
  std::vector<std::string> layers() const;
  /// A model that gives these values too, after its own outputs.
  Model with_outputs(const std::vector<std::string>& names) const;

  /// All of its constants, by name.
  std::vector<TensorInfo> weights() const;
  /// A copy of one.
  Tensor weight(std::string_view name) const;
  /// A model with copies of these in place of its own, which have the same shapes. Any real type serves for
  /// another. Both models share all other weights, packed ones included.
  Model with_weights(const NamedTensors& weights) const;

 private:
  friend struct Internals;
  struct State;
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace impasto
