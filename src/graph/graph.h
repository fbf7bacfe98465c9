// The graph of ONNX operators, as a model file states it. Nothing here depends on the size of the inputs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

struct Graph;

/// A graph in an attribute, such as a loop's body. The outer values that it captures are among its own
/// inputs, and among those of its node.
using Subgraph = std::shared_ptr<const Graph>;

/// The value of an attribute. `std::monostate` stands for a kind that no supported operator takes.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Tensor,
                               std::vector<std::int64_t>, std::vector<float>, Subgraph>;

/// One use of an ONNX operator.
struct Node {
  std::string op;  ///< The operator's name: "Conv", or "domain.Name" outside ONNX's own domain.
  std::vector<std::string> inputs;  ///< The names of the inputs. An empty one omits an optional input.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  int opset = 0;  ///< Each node has its own opset, so that graphs of different opsets can be joined.
  std::string name;
};

/// Returns the node's name or, if it has none, that of its first output.
const std::string& label(const Node& node);
/// Describes a node for messages, as in `Conv "head.0"`.
std::string describe(const Node& node);

struct Graph {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  NamedTensors constants;
  std::vector<Node> nodes;  ///< The nodes in topological order.

  std::string producer;
  int opset = 0;
  std::map<std::string, std::string> metadata;
  /// The features of the file that this structure cannot represent, such as string tensors.
  std::vector<std::string> unrepresented;
};

}  // namespace impasto
