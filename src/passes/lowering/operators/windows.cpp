#include "passes/lowering/operators/windows.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace impasto::lowering {
namespace {

/// Of taps, strides and pads. Kernels add a few of these to positions that they hold in 32 bits.
constexpr std::int64_t kLargest = 1 << 24;

int checked(std::string_view what, std::int64_t value, int least) {
  if (value < least || value > kLargest)
    fail("its {} has {}, outside {} to {}", what, value, least, kLargest);
  return static_cast<int>(value);
}

/// An attribute with `count` numbers, which are all `least` if it is absent.
std::vector<int> numbers(const Call& call, std::string_view name, std::size_t count, int least) {
  const Shape given = call.integers(name, Shape{});
  if (!given.empty() && given.size() != count)
    fail("its {} has {} numbers, not {}", name, given.size(), count);
  std::vector<int> result(count, least);
  for (std::size_t i = 0; i < given.size(); ++i) result[i] = checked(name, given[i], least);
  return result;
}

/// As the attributes state them, with no regard to `auto_pad`.
std::vector<ConvAxis> stated_slides(const Call& call, const Shape& shape, const Shape& kernel) {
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
  std::vector<ConvAxis> slides;
  for (std::size_t i = 0; i < count; ++i) {
    slides.push_back(
        {checked("kernel", kernel[i], 1), strides[i], dilations[i], pads[i], pads[count + i], shape[i + 2]});
    checked("dilated kernel", slides.back().reach(), 1);
  }
  return slides;
}

std::string auto_pad(const Call& call) { return call.text("auto_pad", "NOTSET"); }

void share_padding(ConvAxis& slide, std::int64_t total, bool has_more_after) {
  const int whole = checked("padding", std::max<std::int64_t>(total, 0), 0);
  slide.before = has_more_after ? whole / 2 : whole - whole / 2;
  slide.after = whole - slide.before;
}

/// Some exporters write out the pads beside `auto_pad`. They must then say the same.
void pad_automatically(ConvAxis& slide, std::int64_t total, std::string_view mode) {
  const ConvAxis stated = slide;
  share_padding(slide, mode == "VALID" ? 0 : total, mode == "SAME_UPPER");
  if (stated.before + stated.after > 0 && (stated.before != slide.before || stated.after != slide.after)) {
    fail("its pads contradict auto_pad {}", mode);
  }
}

}  // namespace

std::vector<ConvAxis> slides_of(const Call& call, const Shape& shape, const Shape& kernel) {
  std::vector<ConvAxis> slides = stated_slides(call, shape, kernel);
  const std::string mode = auto_pad(call);
  const bool rounds_up = call.flag("ceil_mode");
  for (ConvAxis& slide : slides) {
    if (mode != "NOTSET") {
      const std::int64_t last_start = (divide_up(slide.input, slide.stride) - 1) * slide.stride;
      pad_automatically(slide, last_start + slide.reach() - slide.input, mode);
    }
    const std::int64_t room = slide.before + slide.input + slide.after - slide.reach();
    slide.output = divide_down(room + (rounds_up ? slide.stride - 1 : 0), slide.stride) + 1;
    // Rounding up adds no window that would start past the input.
    if (rounds_up && (slide.output - 1) * slide.stride >= slide.before + slide.input) --slide.output;
    if (slide.output < 1) {
      fail("an input of shape {} is too small for its kernel of {}", to_string(shape), to_string(kernel));
    }
  }
  return slides;
}

std::vector<ConvAxis> transposed_slides_of(const Call& call, const Shape& shape, const Shape& kernel) {
  std::vector<ConvAxis> slides = stated_slides(call, shape, kernel);
  const std::string mode = auto_pad(call);
  const std::vector<int> extra = numbers(call, "output_padding", slides.size(), 0);
  Shape wanted = call.integers("output_shape", Shape{});
  if (wanted.size() == shape.size()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != slides.size())
    fail("its output_shape has {} numbers", wanted.size());

  for (std::size_t i = 0; i < slides.size(); ++i) {
    ConvAxis& slide = slides[i];
    const std::int64_t stretched = element_count({slide.input, slide.stride});
    const std::int64_t full = stretched - slide.stride + slide.reach() + extra[i];
    if (!wanted.empty()) {
      slide.output = checked("output_shape", wanted[i], 1);
      share_padding(slide, full - slide.output, mode == "SAME_UPPER");
      continue;
    }
    if (mode != "NOTSET") pad_automatically(slide, full - stretched, mode);
    slide.output = mode.starts_with("SAME") ? stretched : full - slide.before - slide.after;
    if (slide.output < 1) fail("its pads leave nothing of an input of shape {}", to_string(shape));
  }
  return slides;
}

}  // namespace impasto::lowering
