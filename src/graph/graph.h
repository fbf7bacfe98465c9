// The graph of operators, as a file states it. Nothing here depends on the size of the inputs.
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

/// A graph in an attribute. The outer values that it reads are among its inputs, and among those of its node.
using Subgraph = std::shared_ptr<const Graph>;

/// `std::monostate` stands for a kind of attribute that no supported operator takes.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Tensor,
                               std::vector<std::int64_t>, std::vector<float>, Subgraph>;

/// One use of an ONNX operator.
struct Node {
  std::string op;                   ///< "Conv", or "domain.Name" outside ONNX's own domain.
  std::vector<std::string> inputs;  ///< An empty name leaves an optional input out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  int opset = 0;  ///< Per node, so that graphs of different ages can be joined.
  std::string name;
};

/// The node's name or, if it has none, that of its first output.
const std::string& label(const Node& node);
/// For messages, such as `Conv "head.0"`.
std::string describe(const Node& node);

struct Graph {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  NamedTensors constants;
  std::vector<Node> nodes;  ///< Each comes after the nodes that it reads.

  std::string producer;
  int opset = 0;
  std::map<std::string, std::string> metadata;
  /// What the file holds that this structure cannot, such as tensors of strings.
  std::vector<std::string> unrepresented;
};

}  // namespace impasto
