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

}  // namespace impasto
