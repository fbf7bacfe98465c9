#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

/// The signature and metadata that a model file declares.
struct ModelInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::string producer;
  int opset = 0;
  std::int64_t parameter_count = 0;
  std::map<std::string, std::string> metadata;
  /// The operators, attributes and element types in the model that Impasto does not support.
  std::vector<std::string> unsupported;
};

/// A network and its weights. A model is immutable, so threads and sessions can share it. Copies are cheap.
class Model {
 public:
  /// Loads an ONNX or .pict file, or PyTorch or safetensors weights of an architecture in docs/weights.md. If
  /// the model uses unsupported features, it throws an error that lists them all.
  static Model load(const std::filesystem::path& file);
  /// Loads a model from memory. The paths of ONNX external data are relative to `folder`.
  static Model from_bytes(std::span<const std::byte> bytes, const std::filesystem::path& folder = {});
  /// Describes a model file, even one that `load` rejects as unsupported.
  static ModelInfo inspect(const std::filesystem::path& file);

  const ModelInfo& info() const;

  /// Returns the names of all node outputs, in execution order.
  std::vector<std::string> layers() const;
  /// Returns a model that also outputs the named `layers()`, after its original outputs.
  Model with_outputs(const std::vector<std::string>& names) const;

  /// Lists the model's constants (ONNX initializers), sorted by name.
  std::vector<TensorInfo> weights() const;
  /// Returns a copy of the constant called `name`.
  Tensor weight(std::string_view name) const;
  /// Returns a model in which copies of `weights` replace the constants of the same names. Shapes and types
  /// must match, except that floating-point types are converted. The two models share all other weights,
  /// including their packed forms.
  Model with_weights(const NamedTensors& weights) const;

 private:
  friend struct Internals;
  struct State;
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace impasto
