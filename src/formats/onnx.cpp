#include "formats/onnx.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "formats/onnx_function.h"
#include "formats/onnx_nchwc.h"
#include "formats/onnx_tensor.h"
#include "formats/topological_sort.h"
#include "graph/onnx_types.h"
#include "platform/files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

/// Reads a name that error messages print unescaped, such as an operator's, and rejects control characters.
std::string read_identifier(ProtoReader& message) {
  std::string name = message.text();
  if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
    fail("it is damaged: it has the name {:?}", name);
  }
  return name;
}

/// Returns the last field with this number, as a message.
std::optional<ProtoReader> find_submessage(ProtoReader message, int field) {
  std::optional<ProtoReader> part;
  while (message.next()) {
    if (message.field<int>() == field) part = message.message();
  }
  return part;
}

/// Reads a `TensorShapeProto`. Exporters mark a dynamic dimension with a name, with no value, or with 0 or
/// -1.
Shape read_shape(ProtoReader message) {
  constexpr int kDimension = 1;
  constexpr int kValue = 1;
  Shape shape;
  while (message.next()) {
    if (message.field<int>() != kDimension) continue;
    std::int64_t extent = 0;
    for (ProtoReader dimension = message.message(); dimension.next();) {
      if (dimension.field<int>() == kValue) extent = dimension.integer();
    }
    shape.push_back(extent > 0 ? extent : TensorInfo::kAnySize);
  }
  return shape;
}

template <class T>
Tensor tensor_of(DataType type, Shape shape, std::span<const T> values) {
  Tensor tensor(type, std::move(shape));
  std::ranges::copy(values, tensor.values<T>().begin());
  return tensor;
}

/// Returns the value of a Constant node that has this attribute, unless it is sparse or a string.
std::optional<Tensor> constant_value(std::string_view name, const Attribute& attribute) {
  if (const auto* tensor = std::get_if<Tensor>(&attribute); tensor && name == "value") return *tensor;
  if (const auto* number = std::get_if<float>(&attribute); number && name == "value_float") {
    return tensor_of<float>(DataType::Float32, {}, {number, 1});
  }
  if (const auto* integer = std::get_if<std::int64_t>(&attribute); integer && name == "value_int") {
    return tensor_of<std::int64_t>(DataType::Int64, {}, {integer, 1});
  }
  if (const auto* floats = std::get_if<std::vector<float>>(&attribute); floats && name == "value_floats") {
    return tensor_of<float>(DataType::Float32, {std::ssize(*floats)}, *floats);
  }
  if (const auto* integers = std::get_if<Shape>(&attribute); integers && name == "value_ints") {
    return tensor_of<std::int64_t>(DataType::Int64, {std::ssize(*integers)}, *integers);
  }
  return std::nullopt;
}

class ModelReader {
 public:
  ModelReader(TensorSources sources, Functions& functions)
      : sources_(std::move(sources)), functions_(functions) {}

  Graph read() && {
    read_graph(read_model(ProtoReader(sources_.file->bytes())));
    if (graph_.outputs.empty()) fail("its graph has no outputs");
    sort_topologically(graph_, opaque_);
    resolve_nchwc(graph_);
    return std::move(graph_);
  }

 private:
  /// Reads all of a `ModelProto` except its graph, which it returns unparsed.
  ProtoReader read_model(ProtoReader message) {
    enum class Field {
      ProducerName = 2,
      ProducerVersion = 3,
      Graph = 7,
      Opset = 8,
      Metadata = 14,
      Function = 25
    };
    std::optional<ProtoReader> graph;
    std::string version;
    while (message.next()) {
      switch (message.field<Field>()) {
        case Field::ProducerName: graph_.producer = message.text(); break;
        case Field::ProducerVersion: version = message.text(); break;
        case Field::Graph: graph = message.message(); break;
        case Field::Opset: read_opset(message.message(), opsets_); break;
        case Field::Function: functions_.add(message.message()); break;
        case Field::Metadata: graph_.metadata.insert(read_entry(message.message())); break;
      }
    }
    if (!graph || opsets_.empty()) throw protozero::end_of_buffer_exception();
    if (!version.empty()) graph_.producer += " " + version;
    graph_.opset = opsets_[""];
    return *graph;
  }

  void read_graph(ProtoReader message) {
    enum class Field { Node = 1, Initializer = 5, Input = 11, Output = 12, SparseInitializer = 15 };
    while (message.next()) {
      switch (message.field<Field>()) {
        case Field::Node: read_node(message.message()); break;
        case Field::Initializer: read_initializer(message.message()); break;
        case Field::Input:
          graph_.inputs.push_back(read_value_info(message.message()));
          graph_.inputs.back().has_type = true;  // An input that declares no type is float32.
          break;
        case Field::Output: graph_.outputs.push_back(read_value_info(message.message())); break;
        case Field::SparseInitializer: {
          constexpr int kValues = 1;
          const std::optional<ProtoReader> values = find_submessage(message.message(), kValues);
          if (values) add_constant(read_named_tensor(*values).name, std::nullopt);
          note_unrepresented("sparse tensors");
          break;
        }
      }
    }
    check_four_bit_uses();
    // Older files list every initialiser as an input too.
    std::ranges::sort(opaque_);
    std::erase_if(graph_.inputs, [&](const TensorInfo& input) {
      return graph_.constants.contains(input.name) || std::ranges::binary_search(opaque_, input.name);
    });
  }

  void read_initializer(const ProtoReader& message) {
    OnnxTensor read = read_named_tensor(message);
    if (read.has_four_bits()) four_bit_types_[read.name] = read.type_code;
    add_constant(read.name, std::move(read.tensor));
  }

  /// Checks that only dequantisation reads 4-bit weights. They are held in 8 bits, so other operators would
  /// wrap or saturate at the wrong values.
  void check_four_bit_uses() {
    const auto refuse = [&](const std::string& name) {
      if (const auto found = four_bit_types_.find(name); found != four_bit_types_.end())
        note_unrepresented(unsupported_type(found->second));
    };
    for (const Node& node : graph_.nodes) {
      if (!node.op.ends_with("DequantizeLinear")) std::ranges::for_each(node.inputs, refuse);
    }
    for (const TensorInfo& output : graph_.outputs) refuse(output.name);
  }

  /// Reads a subgraph, and adds the outer values that it captures to `captured`. They are appended to its own
  /// inputs, from which they differ in having no type.
  Subgraph read_subgraph(const ProtoReader& message, std::vector<std::string>& captured) const {
    check_depth();
    ModelReader inner(sources_, functions_);
    inner.site_ = site_;
    inner.opsets_ = opsets_;
    inner.depth_ = depth_ + 1;
    inner.read_graph(message);
    for (const std::string& name : free_names(inner.graph_, inner.opaque_)) {
      inner.graph_.inputs.push_back({.name = name, .has_shape = false, .has_type = false});
      captured.push_back(name);
    }
    sort_topologically(inner.graph_, inner.opaque_);
    resolve_nchwc(inner.graph_);
    return std::make_shared<const Graph>(std::move(inner.graph_));
  }

  OnnxTensor read_named_tensor(const ProtoReader& message) {
    // A function's body is parsed again for each call, so its tensors must not modify the file's bytes.
    OnnxTensor read = read_tensor(
        message,
        site_ != nullptr ? TensorSources{nullptr, sources_.folder, sources_.linked_folder} : sources_);
    if (!read.tensor) note_unrepresented(unsupported_type(read.type_code));
    read.name = value_name(read.name);
    return read;
  }

  TensorInfo read_value_info(ProtoReader message) {
    enum class Field { Name = 1, Type = 2 };
    constexpr int kTensorType = 1;
    TensorInfo info{.has_shape = false, .has_type = false};
    while (message.next()) {
      if (message.field<Field>() == Field::Name) info.name = value_name(message.text());
      if (message.field<Field>() != Field::Type) continue;
      const ProtoReader type = message.message();
      if (const std::optional<ProtoReader> tensor_type = find_submessage(type, kTensorType)) {
        read_tensor_type(*tensor_type, info);
      } else if (depth_ == 0 && !type.bytes().empty()) {
        note_unrepresented("inputs or outputs that are not tensors");
      }
    }
    return info;
  }

  void read_tensor_type(ProtoReader message, TensorInfo& info) {
    enum class Field { ElementType = 1, Shape = 2 };
    while (message.next()) {
      if (message.field<Field>() == Field::ElementType) {
        const std::int64_t code = message.integer();
        const std::optional<DataType> type = from_onnx_type(code);
        if (!type && depth_ == 0) note_unrepresented(unsupported_type(code));
        info.type = type.value_or(info.type);
        info.has_type = true;
      } else if (message.field<Field>() == Field::Shape) {
        info.shape = read_shape(message.message());
        info.has_shape = true;
      }
    }
  }

  void read_node(ProtoReader message) {
    enum class Field {
      Input = 1,
      Output = 2,
      Name = 3,
      Operator = 4,
      Attribute = 5,
      Domain = 7,
      Overload = 8
    };
    Node node;
    std::string domain;
    std::string overload;
    std::vector<std::string> captured;
    while (message.next()) {
      switch (message.field<Field>()) {
        case Field::Input: node.inputs.push_back(value_name(message.text())); break;
        case Field::Output: node.outputs.push_back(value_name(message.text())); break;
        case Field::Name:
          node.name = site_ != nullptr ? site_->node_name(message.text()) : message.text();
          break;
        case Field::Operator: node.op = read_identifier(message); break;
        case Field::Attribute: read_attribute(message.message(), node, captured); break;
        case Field::Domain: domain = canonical_domain(read_identifier(message)); break;
        case Field::Overload: overload = message.text(); break;
      }
    }
    if (const Function* function = functions_.find({domain, node.op, overload}))
      return read_call(*function, node, std::move(captured));
    node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
    node.opset = opsets_[domain];
    if (!domain.empty()) node.op = domain + "." + node.op;
    add_node(std::move(node));
  }

  void read_call(const Function& function, const Node& call, std::vector<std::string> captured) {
    check_depth();
    CallSite site(function, call, std::move(captured), functions_.count_call(function));
    const CallSite* caller = std::exchange(site_, &site);
    const Opsets outer_opsets = opsets_;
    for (const auto& [domain, version] : function.opsets) opsets_[domain] = version;
    ++depth_;

    Node defaults;
    std::vector<std::string> unused;
    for (const ProtoReader& attribute : function.defaults) read_attribute(attribute, defaults, unused);
    for (const auto& [name, value] : defaults.attributes) site.add_default(name, value);
    for (const ProtoReader& node : function.nodes) read_node(node);
    for (std::size_t i = 0; i < call.outputs.size();
         ++i) {  // A function may forward an input, or return a value twice.
      const std::string given = site.value_name(function.outputs[i]);
      if (!call.outputs[i].empty() && given != call.outputs[i])
        add_node({"Identity", {given}, {call.outputs[i]}, {}, opsets_[""]});
    }

    --depth_;
    opsets_ = outer_opsets;
    site_ = caller;
  }

  std::string value_name(const std::string& name) const {
    return site_ != nullptr ? site_->value_name(name) : name;
  }

  void check_depth() const {
    constexpr int kMaxNesting = 32;
    if (depth_ == kMaxNesting) fail("its graphs or functions are nested more than {} deep", kMaxNesting);
  }

  void read_attribute(ProtoReader message, Node& node, std::vector<std::string>& captured) {
    enum class Field {
      Name = 1,
      Float = 2,
      Integer = 3,
      Text = 4,
      Tensor = 5,
      Graph = 6,
      Floats = 7,
      Integers = 8,
      Kind = 20,
      Reference = 21
    };
    std::string name;
    std::string reference;
    Attribute value;
    std::vector<float> floats;
    std::vector<std::int64_t> integers;
    std::int64_t kind = 0;
    while (message.next()) {
      switch (message.field<Field>()) {
        case Field::Name: name = read_identifier(message); break;
        case Field::Float: value = message.float32(); break;
        case Field::Integer: value = message.integer(); break;
        case Field::Text: value = message.text(); break;
        case Field::Tensor: {
          const OnnxTensor read = read_named_tensor(message.message());
          if (read.has_four_bits()) note_unrepresented(unsupported_type(read.type_code));
          if (read.tensor) value = *read.tensor;
          break;
        }
        case Field::Graph: value = read_subgraph(message.message(), captured); break;
        case Field::Floats: message.append_to(floats); break;
        case Field::Integers: message.append_to(integers); break;
        case Field::Kind: kind = message.integer(); break;
        case Field::Reference: reference = message.text(); break;
      }
    }
    if (!reference.empty()) {
      const Attribute* given = site_ != nullptr ? site_->attribute(reference) : nullptr;
      if (given == nullptr) return;  // The operator's own default applies.
      value = *given;
      if (std::holds_alternative<Subgraph>(value))
        captured.insert(captured.end(), site_->captured().begin(), site_->captured().end());
    }
    if (!floats.empty()) value = std::move(floats);
    if (!integers.empty()) value = std::move(integers);
    if (std::holds_alternative<std::monostate>(value)) value = omitted_value(kind);
    if (!node.attributes.emplace(name, std::move(value)).second)
      fail("a node has the attribute {} twice", name);
  }

  /// Returns the default for an attribute without a value. Writers omit empty lists, and some also omit zeros
  /// and empty strings.
  static Attribute omitted_value(std::int64_t kind) {
    enum Kind : std::int64_t { Float = 1, Integer = 2, Text = 3, Floats = 6, Integers = 7 };
    switch (kind) {
      case Float: return 0.0F;
      case Integer: return std::int64_t{0};
      case Text: return std::string();
      case Floats: return std::vector<float>();
      case Integers: return std::vector<std::int64_t>();
      default: return {};
    }
  }

  void add_node(Node node) {
    if (node.op != "Constant") return graph_.nodes.push_back(std::move(node));
    if (node.outputs.size() != 1 || node.attributes.size() != 1) {
      fail("{} must have one value and one output", describe(node));
    }
    const auto& [name, attribute] = *node.attributes.begin();
    std::optional<Tensor> value = constant_value(name, attribute);
    if (!value && (name != "value" || graph_.unrepresented.empty()))
      note_unrepresented("Constant with " + name);
    add_constant(node.outputs[0], std::move(value));
  }

  void add_constant(const std::string& name, std::optional<Tensor> tensor) {
    if (!tensor) return opaque_.push_back(name);
    if (!graph_.constants.emplace(name, std::move(*tensor)).second)
      fail("the value {:?} is defined twice", name);
  }

  void note_unrepresented(std::string what) {
    if (noted_.insert(what).second) graph_.unrepresented.push_back(std::move(what));
  }

  TensorSources sources_;
  Graph graph_;
  Functions& functions_;
  const CallSite* site_ = nullptr;  ///< The call whose function body is being read, or null.
  Opsets opsets_;
  std::vector<std::string> opaque_;  ///< The names of the constants that the graph cannot hold.
  std::map<std::string, std::int64_t> four_bit_types_;  ///< The type code of each 4-bit initialiser, by name.
  std::set<std::string> noted_;
  int depth_ = 0;  ///< The number of subgraphs and calls that enclose what is being read.
};

/// Throws a helpful error for the files that are most often mistaken for a model.
void refuse_other_formats(std::string_view text) {
  if (text.empty()) fail("it is empty");
  if (text.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer; fetch the model with git lfs pull");
}

Graph parse(const TensorSources& sources) {
  const std::span<const char> letters = sources.file->values<char>();
  const std::string_view text(letters.data(), letters.size());
  refuse_other_formats(text);
  // This is the tag of `ir_version`, which writers put first.
  const bool starts_like_onnx = text[0] == '\x08';
  try {
    Functions functions;
    return ModelReader(sources, functions).read();
  } catch (const protozero::exception& error) {
    if (!starts_like_onnx) fail("it is not an ONNX file");
    if (dynamic_cast<const protozero::end_of_buffer_exception*>(&error) == nullptr) fail("it is damaged");
    fail("it is cut off or damaged ({} bytes); download or export it again", text.size());
  }
}

std::shared_ptr<Tensor> allocate_bytes(std::uint64_t count) {
  return std::make_shared<Tensor>(DataType::UInt8, Shape{static_cast<std::int64_t>(count)});
}

}  // namespace

Graph read_onnx(const fs::path& file) {
  InputFile input(file);
  try {
    // This is protobuf's own limit. Larger models keep their weights in external data files.
    constexpr std::uint64_t kMaxBytes = std::uint64_t{2} << 30;
    if (input.size() > kMaxBytes) fail("it is not an ONNX file, for those have at most 2 GB");
    TensorSources sources = sources_beside(file);
    sources.file = allocate_bytes(input.size());
    input.read(0, sources.file->bytes());
    return parse(sources);
  } catch (const Error& error) {
    fail("cannot load {}: {}", utf8(file), error.what());
  }
}

Graph parse_onnx(std::span<const std::byte> bytes, const fs::path& folder) {
  try {
    const TensorSources sources{allocate_bytes(bytes.size()), folder};
    std::ranges::copy(bytes, sources.file->bytes().begin());
    return parse(sources);
  } catch (const Error& error) {
    fail("cannot load the model: {}", error.what());
  }
}

}  // namespace impasto
