#include "graph/program.h"

namespace impasto {

View Program::allocate(DataType type, const Shape& shape, const AxisOrder& order) {
  storages.push_back({type, element_count(shape)});
  View view{static_cast<StorageId>(storages.size()) - 1, type, 0, shape, dense_strides(shape)};
  if (order.empty()) return view;
  view = permuted(view, order);
  view.strides = dense_strides(view.shape);
  return permuted(view, inverse(order));
}

View Program::add_constant(const Tensor& tensor) {
  View view = allocate(tensor.type(), tensor.shape());
  storages.back().constant = tensor;
  return view;
}

int Program::padding_after(const View& image) const {
  const int pitch = storages[image.storage].pitch;
  const int padding = storages[image.storage].padding;
  const auto steps_by_pixels = [&](ImageAxis axis) {
    return image.shape[axis] == 1 || image.strides[axis] % pitch == 0;
  };
  const bool ends_pixels = padding > 0 && image.strides[Channel] == 1 &&
                           image.offset % pitch + image.shape[Channel] + padding == pitch &&
                           std::ranges::all_of(std::array{Batch, Row, Column}, steps_by_pixels);
  return ends_pixels ? padding : 0;
}

}  // namespace impasto
