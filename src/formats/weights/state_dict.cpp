#include "formats/weights/state_dict.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/elements.h"
#include "base/fail.h"

namespace impasto::weights {
namespace {

float from_bfloat16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// Decodes an 8-bit float. The magnitudes from `kFirstSpecial` up are infinite or NaN, and become NaN. A type
/// without those has its NaN in the place of negative zero.
template <int kMantissaBits, int kBias, std::uint32_t kFirstSpecial>
float from_float8(std::uint32_t bits) {
  constexpr std::uint32_t kSign = 0x80;
  constexpr std::uint32_t kOne = 1 << kMantissaBits;
  const std::uint32_t magnitude = bits % kSign;
  if (magnitude >= kFirstSpecial || (kFirstSpecial == kSign && bits == kSign)) return NAN;
  const int exponent = static_cast<int>(magnitude / kOne);
  const auto mantissa = static_cast<float>(magnitude % kOne + (exponent > 0 ? kOne : 0));
  return std::ldexp(bits >= kSign ? -mantissa : mantissa, std::max(exponent, 1) - kBias - kMantissaBits);
}

constexpr StoredType kStoredTypes[] = {
    {"F32", "float32", "FloatStorage", DataType::Float32},
    {"F16", "float16", "HalfStorage", DataType::Float16},
    {"F64", "float64", "DoubleStorage", DataType::Float64},
    {"BF16", "bfloat16", "BFloat16Storage", DataType::UInt16, from_bfloat16},
    {"F8_E4M3", "float8_e4m3fn", "", DataType::UInt8, from_float8<3, 7, 0x7F>},
    {"F8_E5M2", "float8_e5m2", "", DataType::UInt8, from_float8<2, 15, 0x7C>},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", "", DataType::UInt8, from_float8<3, 8, 0x80>},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", "", DataType::UInt8, from_float8<2, 16, 0x80>},
    {"I64", "int64", "LongStorage", DataType::Int64},
    {"I32", "int32", "IntStorage", DataType::Int32},
    {"I16", "int16", "ShortStorage", DataType::Int16},
    {"I8", "int8", "CharStorage", DataType::Int8},
    {"U64", "uint64", "", DataType::UInt64},
    {"U32", "uint32", "", DataType::UInt32},
    {"U16", "uint16", "", DataType::UInt16},
    {"U8", "uint8", "ByteStorage", DataType::UInt8},
    {"BOOL", "bool", "BoolStorage", DataType::UInt8},
};

Tensor gathered(DataType type, std::string_view elements, const Shape& shape, const Strides& strides) {
  Tensor dense(type, shape);
  if (dense.count() == 0) return dense;
  if (strides == dense_strides(shape)) {
    std::memcpy(dense.bytes().data(), &elements[0], dense.bytes().size());
    return dense;
  }
  const std::size_t size = size_of(type);
  for (std::int64_t to = 0; to < dense.count(); ++to) {
    std::int64_t from = 0;
    std::int64_t rest = to;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      from += rest % shape[axis] * strides[axis];
    std::memcpy(&dense.bytes()[to * size], &elements[from * size], size);
  }
  return dense;
}

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::* spelling, std::string_view name) {
  const auto* found = std::ranges::find(kStoredTypes, name, spelling);
  return name.empty() || found == std::end(kStoredTypes) ? nullptr : found;
}

StoredTensor::StoredTensor(const StoredType& type, std::string_view storage, std::int64_t offset, Shape shape,
                           Strides strides)
    : type_(&type), shape_(std::move(shape)), strides_(std::move(strides)) {
  if (strides_.size() != shape_.size()) fail("a tensor's strides do not match its shape");
  if (element_count(shape_) == 0) return;
  // A double cannot overflow, and is exact for every view that fits.
  auto last = static_cast<double>(offset);
  for (std::size_t axis = 0; axis < shape_.size(); ++axis)
    last += static_cast<double>(shape_[axis] - 1) * static_cast<double>(strides_[axis]);
  const std::size_t size = size_of(type.bits);
  const std::size_t capacity = storage.size() / size;
  if (offset < 0 ||
      std::ranges::any_of(
          strides_, [](std::int64_t stride) { return stride < 0; }) ||
      last >= static_cast<double>(capacity))
    fail("a tensor of {} lies outside its {} bytes", to_string(shape_), storage.size());
  elements_ = storage.substr(offset * size);
}

Tensor StoredTensor::load() const {
  if (type_ == nullptr) fail("a number stands in the place of a tensor");
  const Tensor stored = gathered(type_->bits, elements_, shape_, strides_);
  if (type_->widen == nullptr) {
    const DataType wanted = is_float(stored.type()) ? DataType::Float32 : DataType::Int64;
    return stored.type() == wanted ? stored : stored.converted(wanted);
  }
  const Tensor bits = stored.converted(DataType::UInt32);
  Tensor floats(DataType::Float32, shape_);
  std::ranges::transform(bits.values<std::uint32_t>(), floats.values<float>().begin(), type_->widen);
  return floats;
}

void add_tensor(StateDict& tensors, const std::string& name, StoredTensor tensor) {
  if (tensors.size() == kMaxTensors) fail("it has more than {} tensors", kMaxTensors);
  if (name.size() > kMaxNameBytes) fail("a tensor's name is longer than {} bytes", kMaxNameBytes);
  if (!tensors.emplace(name, std::move(tensor)).second) fail("it has two tensors named {:?}", name);
}

}  // namespace impasto::weights
