#include "formats/onnx_rewrite.h"

#include <algorithm>
#include <array>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/fail.h"
#include "formats/onnx_tensor.h"
#include "formats/raw_elements.h"
#include "impasto/side_files.h"
#include "platform/files.h"

namespace impasto {
namespace {

/// The kinds of protobuf message on the path from a model to a tensor.
enum class Kind : std::uint8_t { Model, Function, Graph, Node, Attribute, Sparse, Tensor };

struct Nesting {
  Kind outer;
  int field;
  Kind inner;
};

constexpr auto kNestings = std::to_array<Nesting>({
    {Kind::Model, 7, Kind::Graph},
    {Kind::Model, 25, Kind::Function},
    {Kind::Function, 7, Kind::Node},
    {Kind::Function, 11, Kind::Attribute},
    {Kind::Graph, 1, Kind::Node},
    {Kind::Graph, 5, Kind::Tensor},
    {Kind::Graph, 15, Kind::Sparse},
    {Kind::Node, 5, Kind::Attribute},
    {Kind::Attribute, 5, Kind::Tensor},
    {Kind::Attribute, 6, Kind::Graph},
    {Kind::Attribute, 22, Kind::Sparse},
    {Kind::Sparse, 1, Kind::Tensor},
    {Kind::Sparse, 2, Kind::Tensor},
});

constexpr int kMetadataField = 14;
constexpr int kMaxDepth = 200;
constexpr std::size_t kMaxBytes = (std::size_t{2} << 30) - 1;

const Nesting* find_nesting(Kind outer, int field) {
  const auto nesting = std::ranges::find_if(
      kNestings, [&](const Nesting& each) { return each.outer == outer && each.field == field; });
  return nesting == kNestings.end() ? nullptr : &*nesting;
}

void add_field(std::string& message, int field, std::string_view content) {
  if (message.size() + content.size() > kMaxBytes)
    fail("the model is larger than the 2 GB that one ONNX file holds");
  protozero::pbf_writer(message).add_bytes(field, content.data(), content.size());
}

std::string inlined_tensor(ProtoReader message, const TensorSources& sources) {
  enum class Field { Raw = 9, External = 13, Location = 14 };
  const ProtoReader original = message;
  std::string result;
  bool is_external = false;
  while (message.next()) {
    if (message.field<Field>() == Field::Location) {
      is_external = message.integer() == 1;
    } else if (message.field<Field>() != Field::External) {
      result += as_text(message.whole_field());
    }
  }
  if (!is_external) return result;
  const OnnxTensor read = read_tensor(original, sources);
  if (!read.tensor) fail("the tensor {:?} has a type that cannot be read", read.name);
  add_field(result, static_cast<int>(Field::Raw), as_text(read.stored.bytes()));
  return result;
}

std::string rewritten(ProtoReader message, Kind kind, const TensorSources& sources, int depth = 0) {
  if (kind == Kind::Tensor) return inlined_tensor(message, sources);
  if (depth > kMaxDepth) fail("the model's graphs are nested too deeply");
  std::string result;
  while (message.next()) {
    const int field = message.field<int>();
    if (const Nesting* nesting = find_nesting(kind, field)) {
      add_field(result, field, rewritten(message.message(), nesting->inner, sources, depth + 1));
    } else if (kind != Kind::Model || field != kMetadataField) {
      result += as_text(message.whole_field());
    }
  }
  return result;
}

std::string rewrite(std::span<const std::byte> onnx, const TensorSources& sources,
                    const Metadata& metadata) try {
  std::string model = rewritten(ProtoReader(onnx), Kind::Model, sources);
  for (const auto& [key, value] : metadata) {
    std::string entry;
    add_field(entry, 1, key);
    add_field(entry, 2, value);
    add_field(model, kMetadataField, entry);
  }
  return model;
} catch (const protozero::exception&) {
  fail("the model is damaged");
}

void collect_locations(ProtoReader message, Kind kind, std::set<std::string>& locations, int depth = 0) {
  constexpr int kExternalField = 13;
  while (depth <= kMaxDepth && message.next()) {
    if (const Nesting* nesting = find_nesting(kind, message.field<int>())) {
      collect_locations(message.message(), nesting->inner, locations, depth + 1);
    } else if (kind == Kind::Tensor && message.field<int>() == kExternalField) {
      if (const auto [key, value] = read_entry(message.message()); key == "location") locations.insert(value);
    }
  }
}

}  // namespace

std::vector<std::filesystem::path> side_files_of_model(const std::filesystem::path& file) try {
  InputFile input(file);
  if (input.size() > kMaxBytes) return {};
  std::vector<std::byte> onnx(input.size());
  input.read(0, onnx);
  std::set<std::string> locations;
  collect_locations(ProtoReader(onnx), Kind::Model, locations);
  const std::filesystem::path folder = sources_beside(file).folder;
  std::vector<std::filesystem::path> files;
  for (const std::string& location : locations) files.push_back(folder / location);
  return files;
} catch (const protozero::exception&) {
  return {};  // The file is of another format, or too damaged to load.
}

std::string rewrite_onnx(const std::filesystem::path& file, const Metadata& metadata) {
  InputFile input(file);
  std::vector<std::byte> onnx(input.size());
  input.read(0, onnx);
  return rewrite(onnx, sources_beside(file), metadata);
}

std::string rewrite_onnx(std::span<const std::byte> onnx, const Metadata& metadata) {
  return rewrite(onnx, {}, metadata);
}

}  // namespace impasto
