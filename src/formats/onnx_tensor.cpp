#include "formats/onnx_tensor.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <map>
#include <utility>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/raw_elements.h"
#include "graph/onnx_types.h"
#include "platform/files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

struct TensorFields {
  std::string name;
  std::int64_t type_code = 0;
  Shape shape;
  std::span<const std::byte> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<std::int64_t> integers;  ///< This also holds booleans, and the bits of 16-bit floats.
  bool is_external = false;
  std::map<std::string, std::string> external;
};

TensorFields read_fields(ProtoReader message) {
  enum class Field {
    Dims = 1,
    Type = 2,
    Floats = 4,
    Int32s = 5,
    Int64s = 7,
    Name = 8,
    Raw = 9,
    Doubles = 10,
    UInt64s = 11,
    External = 13,
    Location = 14
  };
  TensorFields fields;
  while (message.next()) {
    switch (message.field<Field>()) {
      case Field::Dims: message.append_to(fields.shape); break;
      case Field::Type: fields.type_code = message.integer(); break;
      case Field::Floats: message.append_to(fields.floats); break;
      case Field::Doubles: message.append_to(fields.doubles); break;
      case Field::Int32s:
      case Field::Int64s:
      case Field::UInt64s: message.append_to(fields.integers); break;
      case Field::Name: fields.name = message.text(); break;
      case Field::Raw: fields.raw = message.data(); break;
      case Field::External: fields.external.insert(read_entry(message.message())); break;
      case Field::Location: fields.is_external = message.integer() == 1; break;
    }
  }
  return fields;
}

void check_size(DataType type, const Shape& shape, std::uint64_t bytes) {
  const std::uint64_t needed = element_count(shape) * size_of(type);
  if (bytes != needed)
    fail("it has {} bytes, but {} {} takes {}", bytes, name_of(type), to_string(shape), needed);
}

Tensor copy_of(DataType type, const Shape& shape, std::span<const std::byte> bytes) {
  check_size(type, shape, bytes.size());
  Tensor tensor(type, shape);
  std::ranges::copy(bytes, tensor.bytes().begin());
  return tensor;
}

Tensor from_typed_fields(DataType type, const TensorFields& fields) {
  if (type == DataType::Float32) return copy_of(type, fields.shape, std::as_bytes(std::span(fields.floats)));
  if (type == DataType::Float64) return copy_of(type, fields.shape, std::as_bytes(std::span(fields.doubles)));
  const std::size_t size = size_of(type);
  check_size(type, fields.shape, fields.integers.size() * size);
  Tensor tensor(type, fields.shape);
  for (std::size_t index = 0; index < fields.integers.size(); ++index) {
    std::memcpy(&tensor.bytes()[index * size], &fields.integers[index], size);
  }
  return tensor;
}

/// Reads `raw_data` without a copy where it can, so that weights are held only once. Protobuf aligns nothing,
/// so misaligned elements are moved down over the start of their message, which has been parsed by now.
Tensor from_raw_field(DataType type, const TensorFields& fields, const std::byte* message_start,
                      const std::shared_ptr<Tensor>& file) {
  constexpr std::size_t kSmallBytes = 1024;  // A smaller tensor is not worth keeping the file in memory for.
  const auto shift =
      static_cast<std::ptrdiff_t>(reinterpret_cast<std::uintptr_t>(fields.raw.data()) % size_of(type));
  if (!file || fields.raw.size() < kSmallBytes || shift > fields.raw.data() - message_start) {
    return copy_of(type, fields.shape, fields.raw);
  }
  check_size(type, fields.shape, fields.raw.size());
  std::byte* aligned = &file->bytes()[fields.raw.data() - shift - file->bytes().data()];
  if (shift != 0) std::memmove(aligned, fields.raw.data(), fields.raw.size());
  return {type, fields.shape, std::shared_ptr<void>(file, aligned)};
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = resolved(file).lexically_relative(resolved(folder));
  return !folder.empty() && !relative.empty() && *relative.begin() != "..";
}

fs::path find_external_data_file(const std::string& location, const TensorSources& sources) {
  if (sources.folder.empty()) fail("it is in the side file {:?}; give the folder that holds that", location);
  fs::path file = sources.folder / utf8_path(location);
  // A path with a root of its own is not even resolved, since on Windows that could connect to a server.
  const bool is_elsewhere = !file.native().starts_with(sources.folder.native());
  if (is_elsewhere || (!lies_in(file, sources.folder) && !lies_in(file, sources.linked_folder))) {
    fail("its side file {:?} is outside the model's folder", location);
  }
  std::error_code error;
  if (!fs::is_regular_file(file, error))
    fail("its side file {:?} is missing; put it beside the model", location);
  return file;
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || *end != '\0') fail("{:?} is not a number of bytes", text);
  return count;
}

Tensor from_external_data(DataType type, TensorFields& fields, const TensorSources& sources) {
  auto& entries = fields.external;
  InputFile file(find_external_data_file(entries["location"], sources));
  if (entries.contains("length")) check_size(type, fields.shape, parse_count(entries["length"]));
  Tensor tensor(type, fields.shape);
  file.read(entries.contains("offset") ? parse_count(entries["offset"]) : 0, tensor.bytes());
  return tensor;
}

/// A bfloat16 is the upper half of a float32.
Tensor widen_bfloat16(const Tensor& bfloat16s) {
  Tensor tensor(DataType::Float32, bfloat16s.shape());
  std::ranges::transform(bfloat16s.values<std::uint16_t>(), tensor.values<float>().begin(),
                         [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  return tensor;
}

/// Unpacks 4-bit integers. Each byte holds two, the first in its low bits.
Tensor unpack_nibbles(const Tensor& packed, const Shape& shape, bool is_signed) {
  Tensor tensor(is_signed ? DataType::Int8 : DataType::UInt8, shape);
  const std::span<const std::uint8_t> bytes = packed.values<std::uint8_t>();
  const std::span<std::int8_t> elements = tensor.values<std::int8_t>();
  for (std::size_t index = 0; index < elements.size(); ++index) {
    const int nibble = (bytes[index / 2] >> (index % 2 * 4)) & 15;
    elements[index] = static_cast<std::int8_t>(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
  return tensor;
}

}  // namespace

TensorSources sources_beside(const fs::path& model) {
  std::error_code error;
  return {nullptr, fs::absolute(model, error).parent_path(), resolved(model).parent_path()};
}

bool OnnxTensor::has_four_bits() const { return type_code == kOnnxUInt4 || type_code == kOnnxInt4; }

OnnxTensor read_tensor(ProtoReader message, const TensorSources& sources) {
  TensorFields fields = read_fields(message);
  OnnxTensor result{fields.name, fields.type_code};
  const auto read_as = [&](DataType type) {
    return fields.is_external   ? from_external_data(type, fields, sources)
           : fields.raw.empty() ? from_typed_fields(type, fields)
                                : from_raw_field(type, fields, message.bytes().data(), sources.file);
  };
  try {
    if (fields.type_code == kOnnxBfloat16) {
      result.stored = read_as(DataType::UInt16);
      result.tensor = widen_bfloat16(result.stored);
    } else if (result.has_four_bits()) {
      const Shape shape = std::exchange(fields.shape, {(element_count(fields.shape) + 1) / 2});
      result.stored = read_as(DataType::UInt8);
      result.tensor = unpack_nibbles(result.stored, shape, fields.type_code == kOnnxInt4);
    } else if (const std::optional<DataType> type = from_onnx_type(fields.type_code)) {
      result.stored = read_as(*type);
      normalize_booleans(result.stored);
      result.tensor = result.stored;
    }
  } catch (const Error& error) {
    fail("tensor {:?}: {}", fields.name, error.what());
  }
  return result;
}

}  // namespace impasto
