// ONNX operators without a model file: either as a graph that is built in code, or eagerly, one at a time.
//
// The operators are those of docs/operators.md, with the semantics of opset 26.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "impasto/device.h"
#include "impasto/model.h"

namespace impasto {

/// The value of a node attribute. `Shape` holds any list of integers, and `DataType` is for attributes such
/// as Cast's `to`.
using AttributeValue = std::variant<std::int64_t, double, std::string, Shape, DataType, Tensor>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

/// Builds a model node by node. Values are identified by name, and an empty name omits an optional input.
class ModelBuilder {
 public:
  ModelBuilder();
  ModelBuilder(ModelBuilder&& other) noexcept;
  ModelBuilder& operator=(ModelBuilder&& other) noexcept;
  ~ModelBuilder();

  /// Declares an input and returns its name. Use `TensorInfo::kAnySize` for a dynamic dimension.
  std::string input(const std::string& name, DataType type, const Shape& shape);
  /// Adds a copy of `tensor` as a constant and returns its name, which is generated if `name` is empty.
  std::string constant(const Tensor& tensor, const std::string& name = {});

  /// Adds a node and returns the name of its output, or the names of its first `output_count` outputs.
  std::string add(const std::string& op, const std::vector<std::string>& inputs,
                  const Attributes& attributes = {});
  std::vector<std::string> add(const std::string& op, const std::vector<std::string>& inputs,
                               const Attributes& attributes, int output_count);

  /// Appends `value` to the model's outputs, under the name `name`.
  void output(const std::string& name, const std::string& value);

  /// Returns the model built so far. Throws if it has no outputs or uses unsupported features.
  Model build() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Queues single operators on device tensors and returns without waiting. Use it from one thread at a time.
///
/// A host `Tensor` input is compiled into the operation as a constant. That suits shapes, axes and weights,
/// but each new value compiles a new plan. A default-constructed `Tensor` omits an optional input.
/// Floating-point arithmetic is in float32 or float64.
class Operations {
 public:
  explicit Operations(Queue queue);
  Operations(Operations&& other) noexcept;
  Operations& operator=(Operations&& other) noexcept;
  ~Operations();

  /// Queues the operator and returns its output, or its first `output_count` outputs, as new tensors.
  DeviceTensor run(const std::string& op, const std::vector<AnyTensor>& inputs,
                   const Attributes& attributes = {});
  std::vector<DeviceTensor> run(const std::string& op, const std::vector<AnyTensor>& inputs,
                                const Attributes& attributes, int output_count);
  /// Queues the operator with existing `outputs`, which must have the results' types and shapes. An output
  /// may also be an input.
  Fence run_into(const std::string& op, const std::vector<AnyTensor>& inputs, const Attributes& attributes,
                 const std::vector<DeviceTensor>& outputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
