#include "passes/lowering/operators/conv_axes.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace impasto::lowering {
namespace {

/// The limit on kernel sizes, strides and pads. Kernels add a few of these to 32-bit positions.
constexpr std::int64_t kMaxKernelExtent = 1 << 24;

int checked(std::string_view what, std::int64_t value, int min_value) {
  if (value < min_value || value > kMaxKernelExtent)
    fail("its {} has {}, outside {} to {}", what, value, min_value, kMaxKernelExtent);
  return static_cast<int>(value);
}

/// Reads an attribute of `count` numbers, which all default to `min_value`.
std::vector<int> numbers(const Call& call, std::string_view name, std::size_t count, int min_value) {
  const Shape given = call.integers(name, Shape{});
  if (!given.empty() && given.size() != count)
    fail("its {} has {} numbers, not {}", name, given.size(), count);
  std::vector<int> result(count, min_value);
  for (std::size_t i = 0; i < given.size(); ++i) result[i] = checked(name, given[i], min_value);
  return result;
}

/// Returns the geometry that the attributes state, ignoring `auto_pad`.
std::vector<ConvAxis> stated_conv_axes(const Call& call, const Shape& shape, const Shape& kernel) {
  const std::size_t count = kernel.size();
  if (count == 0 || shape.size() != count + 2) {
    fail("a kernel of {} does not fit an input of shape {}", to_string(kernel), to_string(shape));
  }
  if (const Shape stated = call.integers("kernel_shape", kernel); stated != kernel) {
    fail("its kernel_shape is {}, but its weights have {}", to_string(stated), to_string(kernel));
  }
  const std::vector<int> strides = numbers(call, "strides", count, 1);
  const std::vector<int> dilations = numbers(call, "dilations", count, 1);
  const std::vector<int> pads = numbers(call, "pads", 2 * count, 0);
  std::vector<ConvAxis> conv_axes;
  for (std::size_t i = 0; i < count; ++i) {
    conv_axes.push_back(
        {checked("kernel", kernel[i], 1), strides[i], dilations[i], pads[i], pads[count + i], shape[i + 2]});
    checked("dilated kernel", conv_axes.back().reach(), 1);
  }
  return conv_axes;
}

std::string auto_pad(const Call& call) { return call.text("auto_pad", "NOTSET"); }

void share_padding(ConvAxis& conv_axis, std::int64_t total, bool has_more_after) {
  const int whole = checked("padding", std::max<std::int64_t>(total, 0), 0);
  conv_axis.before = has_more_after ? whole / 2 : whole - whole / 2;
  conv_axis.after = whole - conv_axis.before;
}

/// Applies `auto_pad`. Some exporters write explicit pads too, which must then agree.
void pad_automatically(ConvAxis& conv_axis, std::int64_t total, std::string_view mode) {
  const ConvAxis stated = conv_axis;
  share_padding(conv_axis, mode == "VALID" ? 0 : total, mode == "SAME_UPPER");
  if (stated.before + stated.after > 0 &&
      (stated.before != conv_axis.before || stated.after != conv_axis.after)) {
    fail("its pads contradict auto_pad {}", mode);
  }
}

}  // namespace

std::vector<ConvAxis> conv_axes_of(const Call& call, const Shape& shape, const Shape& kernel) {
  std::vector<ConvAxis> conv_axes = stated_conv_axes(call, shape, kernel);
  const std::string mode = auto_pad(call);
  const bool rounds_up = call.flag("ceil_mode");
  for (ConvAxis& conv_axis : conv_axes) {
    if (mode != "NOTSET") {
      const std::int64_t last_start = (divide_up(conv_axis.input, conv_axis.stride) - 1) * conv_axis.stride;
      pad_automatically(conv_axis, last_start + conv_axis.reach() - conv_axis.input, mode);
    }
    const std::int64_t room = conv_axis.before + conv_axis.input + conv_axis.after - conv_axis.reach();
    conv_axis.output = divide_down(room + (rounds_up ? conv_axis.stride - 1 : 0), conv_axis.stride) + 1;
    // `ceil_mode` adds no window that would start past the input.
    if (rounds_up && (conv_axis.output - 1) * conv_axis.stride >= conv_axis.before + conv_axis.input)
      --conv_axis.output;
    if (conv_axis.output < 1) {
      fail("an input of shape {} is too small for its kernel of {}", to_string(shape), to_string(kernel));
    }
  }
  return conv_axes;
}

std::vector<ConvAxis> transposed_conv_axes_of(const Call& call, const Shape& shape, const Shape& kernel) {
  std::vector<ConvAxis> conv_axes = stated_conv_axes(call, shape, kernel);
  const std::string mode = auto_pad(call);
  const std::vector<int> extra = numbers(call, "output_padding", conv_axes.size(), 0);
  Shape wanted = call.integers("output_shape", Shape{});
  if (wanted.size() == shape.size()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != conv_axes.size())
    fail("its output_shape has {} numbers", wanted.size());

  for (std::size_t i = 0; i < conv_axes.size(); ++i) {
    ConvAxis& conv_axis = conv_axes[i];
    const std::int64_t stretched = element_count({conv_axis.input, conv_axis.stride});
    const std::int64_t full = stretched - conv_axis.stride + conv_axis.reach() + extra[i];
    if (!wanted.empty()) {
      conv_axis.output = checked("output_shape", wanted[i], 1);
      share_padding(conv_axis, full - conv_axis.output, mode == "SAME_UPPER");
      continue;
    }
    if (mode != "NOTSET") pad_automatically(conv_axis, full - stretched, mode);
    conv_axis.output = mode.starts_with("SAME") ? stretched : full - conv_axis.before - conv_axis.after;
    if (conv_axis.output < 1) fail("its pads leave nothing of an input of shape {}", to_string(shape));
  }
  return conv_axes;
}

}  // namespace impasto::lowering
