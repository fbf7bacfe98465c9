#include "graph/onnx_types.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/elements.h"

namespace impasto {
namespace {

/// The type names, indexed by ONNX code. Types that `Tensor` can hold are spelled as `name_of` spells them.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
     "int32",          "int64",      "string",         "bool",       "float16",   "float64",
     "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
     "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
     "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"});

bool is_named(std::int64_t code) { return code >= 0 && code < std::ssize(kTypeNames); }

}  // namespace

std::optional<DataType> from_onnx_type(std::int64_t code) {
  if (code == kOnnxBfloat16) return DataType::Float32;
  return is_named(code) ? find_type([&](DataType type) { return name_of(type) == kTypeNames[code]; })
                        : std::nullopt;
}

std::int64_t to_onnx_type(DataType type) {
  return std::ranges::find(kTypeNames, name_of(type)) - kTypeNames.begin();
}

std::string unsupported_type(std::int64_t code) {
  return "element type " + (is_named(code) ? std::string(kTypeNames[code]) : std::to_string(code));
}

}  // namespace impasto
