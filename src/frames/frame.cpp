#include "frames/frame.h"

#include "base/fail.h"
#include "base/shape.h"

namespace impasto {

bool is_frame(const Tensor& tensor) {
  return (tensor.type() == DataType::UInt8 || tensor.type() == DataType::UInt16) &&
         tensor.shape().size() == 3 && tensor.shape()[2] <= 4 && tensor.count() > 0;
}

void check_frame(const Tensor& tensor) {
  if (is_frame(tensor)) return;
  fail("a frame is uint8 or uint16 of shape [height, width, 1 to 4], not {} {}", name_of(tensor.type()),
       to_string(tensor.shape()));
}

FrameFormat format_of(const Tensor& frame) {
  check_frame(frame);
  return {frame.type(), {frame.shape()[1], frame.shape()[0]}, frame.shape()[2]};
}

}  // namespace impasto
