#include "formats/onnx_writer.h"

#include <protozero/pbf_builder.hpp>

#include "base/fail.h"
#include "graph/onnx_types.h"
#include "graph/primitives.h"

namespace impasto {
namespace {

/// A writer for one message. Each function below declares the field numbers of its message in an enum.
template <class Field>
using Writer = protozero::pbf_builder<Field>;
using Parent = protozero::pbf_writer;

template <class Field, class Outer>
Writer<Field> submessage(Parent& parent, Outer field) {
  return {parent, static_cast<Field>(field)};
}

template <class Outer>
void write_tensor(Parent& parent, Outer field, const std::string& name, const Tensor& tensor) {
  enum class Field : unsigned { Extent = 1, Type = 2, Name = 8, Raw = 9 };
  auto message = submessage<Field>(parent, field);
  for (const std::int64_t extent : tensor.shape()) message.add_int64(Field::Extent, extent);
  message.add_int64(Field::Type, to_onnx_type(tensor.type()));
  message.add_string(Field::Name, name);
  message.add_bytes(Field::Raw, reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
}

template <class Outer>
void write_attribute(Parent& parent, Outer field, const std::string& name, const Attribute& value) {
  enum class Field : unsigned {
    Name = 1,
    Float = 2,
    Integer = 3,
    Text = 4,
    Array = 5,
    Floats = 7,
    Integers = 8,
    Kind = 20
  };
  auto message = submessage<Field>(parent, field);
  message.add_string(Field::Name, name);
  const Field used = std::visit(
      Overloaded{[&](float number) {
                   message.add_float(Field::Float, number);
                   return Field::Float;
                 },
                 [&](std::int64_t integer) {
                   message.add_int64(Field::Integer, integer);
                   return Field::Integer;
                 },
                 [&](const std::string& text) {
                   message.add_string(Field::Text, text);
                   return Field::Text;
                 },
                 [&](const Tensor& tensor) {
                   write_tensor(message, Field::Array, "", tensor);
                   return Field::Array;
                 },
                 [&](const std::vector<float>& floats) {
                   for (const float number : floats) message.add_float(Field::Floats, number);
                   return Field::Floats;
                 },
                 [&](const std::vector<std::int64_t>& integers) {
                   for (const std::int64_t integer : integers) message.add_int64(Field::Integers, integer);
                   return Field::Integers;
                 },
                 [&](const auto& /*other*/) -> Field { fail("cannot write the attribute {:?}", name); }},
      value);
  // An attribute's type code is its field number minus 1.
  message.add_int32(Field::Kind, static_cast<int>(used) - 1);
}

template <class Outer>
void write_node(Parent& parent, Outer field, const Node& node) {
  enum class Field : unsigned { Input = 1, Output = 2, Name = 3, Operator = 4, Setting = 5 };
  auto message = submessage<Field>(parent, field);
  for (const std::string& input : node.inputs) message.add_string(Field::Input, input);
  for (const std::string& output : node.outputs) message.add_string(Field::Output, output);
  message.add_string(Field::Name, node.name);
  message.add_string(Field::Operator, node.op);
  for (const auto& [name, value] : node.attributes) write_attribute(message, Field::Setting, name, value);
}

/// Encodes a `TensorShapeProto`, which is empty for a scalar.
std::string shape_message(const TensorInfo& info) {
  enum class Field : unsigned { Dimension = 1, Extent = 1, Name = 2 };
  std::string bytes;
  Writer<Field> shape(bytes);
  for (std::size_t axis = 0; axis < info.shape.size(); ++axis) {
    auto dimension = submessage<Field>(shape, Field::Dimension);
    if (info.shape[axis] == TensorInfo::kAnySize) {
      dimension.add_string(Field::Name, fmt::format("{}_{}", info.name, axis));
    } else {
      dimension.add_int64(Field::Extent, info.shape[axis]);
    }
  }
  return bytes;
}

template <class Outer>
void write_value_info(Parent& parent, Outer field, const TensorInfo& info) {
  enum class Field : unsigned { Name = 1, Type = 2, OfTensor = 1, Element = 1, Extents = 2 };
  auto message = submessage<Field>(parent, field);
  message.add_string(Field::Name, info.name);
  auto type = submessage<Field>(message, Field::Type);
  auto tensor = submessage<Field>(type, Field::OfTensor);
  tensor.add_int64(Field::Element, to_onnx_type(info.type));
  if (info.has_shape) tensor.add_message(Field::Extents, shape_message(info));
}

template <class Outer>
void write_graph(Parent& parent, Outer field, const Graph& graph) {
  enum class Field : unsigned { Operation = 1, Name = 2, Constant = 5, Input = 11, Output = 12 };
  auto message = submessage<Field>(parent, field);
  for (const Node& node : graph.nodes) {
    if (node.op.find('.') != std::string::npos || node.opset != graph.opset)
      fail("cannot write {}: it is not of ONNX's opset {}", describe(node), graph.opset);
    write_node(message, Field::Operation, node);
  }
  message.add_string(Field::Name, "network");
  for (const auto& [name, tensor] : graph.constants) write_tensor(message, Field::Constant, name, tensor);
  for (const TensorInfo& input : graph.inputs) write_value_info(message, Field::Input, input);
  for (const TensorInfo& output : graph.outputs) write_value_info(message, Field::Output, output);
}

}  // namespace

std::string write_onnx(const Graph& graph) {
  enum class Field : unsigned {
    Version = 1,
    Producer = 2,
    Network = 7,
    Opset = 8,
    OpsetVersion = 2,
    Entry = 14,
    Key = 1,
    Value = 2
  };
  constexpr int kVersion = 9;
  constexpr std::size_t kMaxBytes = 2'000'000'000;
  std::size_t weight_bytes = 0;
  for (const auto& [name, tensor] : graph.constants) weight_bytes += tensor.bytes().size();
  if (weight_bytes > kMaxBytes) fail("the model is larger than the 2 GB that one ONNX file holds");

  std::string bytes;
  Writer<Field> model(bytes);
  model.add_int64(Field::Version, kVersion);
  model.add_string(Field::Producer, "Impasto");
  write_graph(model, Field::Network, graph);
  submessage<Field>(model, Field::Opset).add_int64(Field::OpsetVersion, graph.opset);
  for (const auto& [key, value] : graph.metadata) {
    auto entry = submessage<Field>(model, Field::Entry);
    entry.add_string(Field::Key, key);
    entry.add_string(Field::Value, value);
  }
  return bytes;
}

}  // namespace impasto
