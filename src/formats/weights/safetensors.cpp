#include "formats/weights/safetensors.h"

#include <nlohmann/json.hpp>

#include "formats/weights/byte_reader.h"

namespace impasto::weights {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kMaxHeaderBytes = 16 << 20;

StoredTensor described_tensor(const Json& entry, std::string_view data) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const StoredType* type = find_stored_type(&StoredType::safetensors, dtype);
  if (type == nullptr) fail("its element type {:.32?} is not supported", dtype);
  const auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
  if (end - begin != element_count(shape) * size_of(type->bits))
    fail("a tensor of {} does not have the bytes from {} to {}", to_string(shape), begin, end);
  return {*type, ByteReader(data).skip(begin).take(end - begin), 0, shape, dense_strides(shape)};
}

}  // namespace

bool looks_like_safetensors(std::string_view start) {
  using namespace std::string_view_literals;
  return start.size() > 8 && start.substr(4).starts_with("\0\0\0\0{"sv);
}

StateDict parse_safetensors(std::string_view file) try {
  ByteReader reader(file);
  const auto length = reader.take<std::uint64_t>();
  if (length > kMaxHeaderBytes) fail("its header is longer than {} bytes", kMaxHeaderBytes);
  const Json header = Json::parse(reader.take(length));
  StateDict tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") add_tensor(tensors, name, described_tensor(entry, reader.rest()));
  }
  return tensors;
} catch (const Json::exception&) {
  fail("its safetensors header is malformed");
}

}  // namespace impasto::weights
