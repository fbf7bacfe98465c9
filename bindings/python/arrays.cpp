#include <fmt/format.h>

#include <algorithm>

#include "impasto/error.h"
#include "native.h"
#include "tensors.h"

namespace impasto::bindings {
namespace {

using TypeCode = nb::dlpack::dtype_code;

/// The DLPack type code of each `DataType`, in the order of its enumerators.
constexpr std::array kTypeCodes{TypeCode::Float, TypeCode::Float, TypeCode::Float, TypeCode::Bool,
                                TypeCode::Int,   TypeCode::Int,   TypeCode::Int,   TypeCode::Int,
                                TypeCode::UInt,  TypeCode::UInt,  TypeCode::UInt,  TypeCode::UInt};

nb::dlpack::dtype dlpack_type(DataType type) {
  return {static_cast<std::uint8_t>(kTypeCodes[static_cast<int>(type)]),
          static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

DataType type_of(const Array& array) {
  for (std::size_t i = 0; i < kTypeCodes.size(); ++i) {
    if (dlpack_type(static_cast<DataType>(i)) == array.dtype()) return static_cast<DataType>(i);
  }
  throw Error("an array holds bools, integers, float16, float32 or float64");
}

Tensor as_host_tensor(const Array& array) {
  return {type_of(array), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          unowned(const_cast<void*>(array.data()))};
}

bool is_on_gpu(const Array& array, const Device& device) {
  if (array.device_type() == nb::device::cpu::value || array.device_type() == nb::device::cuda_host::value)
    return false;
  if (array.device_type() != nb::device::cuda::value)
    throw Error("an array is in host memory or on a CUDA device");
  if (device.name() != fmt::format("cuda:{}", array.device_id()))
    throw Error(
        fmt::format("an array is on cuda:{}, but the model runs on {}", array.device_id(), device.name()));
  return true;
}

}  // namespace

AnyTensor tensor_of(const Array& array, const Device& device) {
  Tensor tensor = as_host_tensor(array);
  if (!is_on_gpu(array, device)) return tensor;
  return DeviceTensor(device, tensor.type(), tensor.shape(), unowned(tensor.bytes().data()));
}

Tensor host_tensor_of(const Array& array) {
  if (array.device_type() != nb::device::cpu::value) throw Error("an option's array must be in host memory");
  return as_host_tensor(array);
}

Texture texture_of(const Array& array, const Device& device) {
  Texture texture = Texture::of(as_host_tensor(array));
  if (is_on_gpu(array, device)) texture.memory = Memory::Device;
  return texture;
}

nb::ndarray<nb::numpy> array_of(const Tensor& tensor) {
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {kept->bytes().data(), shape.size(), shape.data(), owner, nullptr, dlpack_type(tensor.type())};
}

std::vector<TensorDescription> describe(const std::vector<TensorInfo>& tensors) {
  std::vector<TensorDescription> descriptions;
  for (const TensorInfo& tensor : tensors)
    descriptions.emplace_back(tensor.name, name_of(tensor.type), tensor.shape);
  return descriptions;
}

}  // namespace impasto::bindings
