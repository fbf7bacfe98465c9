// ONNX's operators without a file: as a graph that is built in code, or one at a time.
//
// Operators are those of docs/operators.md, as opset 26 defines them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "impasto/device.h"
#include "impasto/model.h"

namespace impasto {

/// A `Shape` is any list of integers, and a `DataType` is for attributes such as Cast's `to`.
using AttributeValue = std::variant<std::int64_t, double, std::string, Shape, DataType, Tensor>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

/// Builds a model. Values go by their names, and an empty name leaves an optional input out.
class ModelBuilder {
 public:
  ModelBuilder();
  ModelBuilder(ModelBuilder&& other) noexcept;
  ModelBuilder& operator=(ModelBuilder&& other) noexcept;
  ~ModelBuilder();

  /// Extents may be `TensorInfo::kAnySize`.
  std::string input(const std::string& name, DataType type, const Shape& shape);
  /// Keeps a copy. Without a name it gets one.
  std::string constant(const Tensor& tensor, const std::string& name = {});

  /// Adds a node, and gives its output or its first `output_count`.
  std::string add(const std::string& op, const std::vector<std::string>& inputs,
                  const Attributes& attributes = {});
  std::vector<std::string> add(const std::string& op, const std::vector<std::string>& inputs,
                               const Attributes& attributes, int output_count);

  /// Makes the value the model's next output, under this name.
  void output(const std::string& name, const std::string& value);

  Model build() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Queues single operators on device tensors, and returns at once. Use it from one thread at a time.
///
/// Inputs in host memory are constants of the operation, as its shapes, axes and weights should be; each new
/// value of one makes a new plan. A default `Tensor` leaves an optional input out. Reals are computed in
/// float32 or float64.
class Operations {
 public:
  explicit Operations(Queue queue);
  Operations(Operations&& other) noexcept;
  Operations& operator=(Operations&& other) noexcept;
  ~Operations();

  /// Gives the operator's output, or its first `output_count`.
  DeviceTensor run(const std::string& op, const std::vector<AnyTensor>& inputs,
                   const Attributes& attributes = {});
  std::vector<DeviceTensor> run(const std::string& op, const std::vector<AnyTensor>& inputs,
                                const Attributes& attributes, int output_count);
  /// Writes tensors of the results' types and shapes, which may be among the inputs.
  Fence run_into(const std::string& op, const std::vector<AnyTensor>& inputs, const Attributes& attributes,
                 const std::vector<DeviceTensor>& outputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
