#include "inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "impasto/error.h"
#include "text.h"

namespace impasto::cli {
namespace {

constexpr std::int64_t kDefaultSide = 512;

/// Returns the height axis of a picture input: 1 for NHWC and 2 for NCHW. The width axis follows it. Returns
/// nullopt for any other input.
std::optional<std::size_t> height_axis(const TensorInfo& input) {
  const auto holds_colours = [](std::int64_t extent) { return extent >= 1 && extent <= 4; };
  if (input.shape.size() != 4 || (input.shape[2] == 1 && input.shape[3] == 1)) return {};
  return holds_colours(input.shape[3]) && !holds_colours(input.shape[1]) ? 1 : 2;
}

Shape sample_shape(const TensorInfo& input, Size size) {
  if (!input.has_shape) return {1, 3, size.height, size.width};
  Shape shape = input.shape;
  if (const std::optional<std::size_t> rows = height_axis(input)) {
    shape[*rows] = size.height;
    shape[*rows + 1] = size.width;
    if (*rows == 2 && shape[1] == TensorInfo::kAnySize) shape[1] = 3;
  }
  std::ranges::replace(shape, TensorInfo::kAnySize, 1);
  return shape;
}

/// Returns the first of the picture inputs with the most colour channels, or null if there is none.
const TensorInfo* main_picture(const ModelInfo& model) {
  const auto colours = [](const TensorInfo& input) -> std::int64_t {
    const std::optional<std::size_t> rows = height_axis(input);
    if (!rows) return 0;
    const std::int64_t channels = input.shape[*rows == 1 ? 3 : 1];
    return channels == TensorInfo::kAnySize ? 2 : channels <= 4 ? std::min<std::int64_t>(channels, 3) : 1;
  };
  const auto best = std::ranges::max_element(model.inputs, {}, colours);
  return best != model.inputs.end() && height_axis(*best) ? &*best : nullptr;
}

/// Returns whether `input` may be recurrent state. A model whose state can start as a single zero declares
/// all four of its axes as dynamic.
bool could_be_state(const TensorInfo& input, const ModelInfo& model) {
  return &input != main_picture(model) && input.shape == Shape(4, TensorInfo::kAnySize);
}

Tensor noise(const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::ranges::generate(tensor.values<float>(), [random = std::minstd_rand()]() mutable {
    return std::uniform_real_distribution<float>()(random);
  });
  return tensor;
}

Tensor filled(const Shape& shape, double value) {
  Tensor tensor(DataType::Float64, shape);
  std::ranges::fill(tensor.values<double>(), value);
  return tensor;
}

}  // namespace

InputAssignment parse_assignment(const std::string& text, const ModelInfo& model) {
  std::size_t end = 0;
  for (const TensorInfo& input : model.inputs) {
    if (text.starts_with(input.name + "=")) end = std::max(end, input.name.size());
  }
  if (end == 0) {
    throw Error(fmt::format("'{}' is not NAME=VALUE for an input of the model, which takes {}", text,
                            quoted_names(model.inputs)));
  }
  return {text.substr(0, end), text.substr(end + 1)};
}

Options options_for(const EngineOptions& engine, const ModelInfo& model) {
  Options options = engine.options;
  for (const std::string& text : engine.assignments) {
    const auto [name, value] = parse_assignment(text, model);
    options.assign("set", name, value);
  }
  return options;
}

Size declared_size(const ModelInfo& model) {
  const auto side = [](std::int64_t extent) { return extent > 0 ? extent : kDefaultSide; };
  for (const TensorInfo& input : model.inputs) {
    if (const auto rows = height_axis(input)) return {side(input.shape[*rows + 1]), side(input.shape[*rows])};
  }
  return {kDefaultSide, kDefaultSide};
}

Size supported_size(const FrameTraits& traits, Size size) {
  const std::int64_t step = traits.size_multiple;
  if (step == 0) return {traits.width, traits.height};
  const auto round_up = [&](std::int64_t side, std::int64_t known) {
    return side + ((known - side) % step + step) % step;
  };
  return {round_up(size.width, traits.width), round_up(size.height, traits.height)};
}

FrameTraits find_traits(const Model& model, NamedTensors& given) {
  try {
    return frame_traits(model, {.extra_inputs = given});
  } catch (const Error&) {
    const TensorInfo* main = main_picture(model.info());
    const std::size_t count = given.size();
    for (const TensorInfo& input : model.info().inputs) {
      if (height_axis(input) && input.shape != main->shape && !could_be_state(input, model.info()))
        given.try_emplace(input.name, filled({}, 0));
    }
    if (given.size() == count) throw;
    return frame_traits(model, {.extra_inputs = given});
  }
}

NamedTensors sample_inputs(const ModelInfo& model, Size size, const NamedTensors& given, PictureFill fill) {
  NamedTensors inputs;
  for (const TensorInfo& input : model.inputs) {
    const Shape shape = sample_shape(input, size);
    const auto setting = given.find(input.name);
    Tensor value;
    if (setting == given.end() && (height_axis(input) || !input.has_shape)) {
      value = fill == PictureFill::Noise ? noise(shape) : Tensor(input.type, shape);
    } else if (setting == given.end()) {
      value = filled(shape, 1);
    } else if (setting->second.count() == 1 &&
               !(could_be_state(input, model) && setting->second.shape().size() == 4)) {
      value = filled(shape, setting->second.converted(DataType::Float64).values<double>()[0]);
    } else {
      value = setting->second;
    }
    inputs[input.name] = value.type() == input.type ? value : value.converted(input.type);
  }
  return inputs;
}

PlanInfo plan_samples(const Planner& plan, const ModelInfo& model, Size size, NamedTensors& given) {
  try {
    return plan(sample_inputs(model, size, given, PictureFill::Black));
  } catch (const Error&) {
    NamedTensors with_states = given;
    for (const TensorInfo& input : model.inputs) {
      if (could_be_state(input, model)) with_states.try_emplace(input.name, input.type, Shape(4, 1));
    }
    if (with_states.size() == given.size()) throw;
    PlanInfo info = plan(sample_inputs(model, size, with_states, PictureFill::Black));
    given = std::move(with_states);
    return info;
  }
}

Tensor sample_frame(const Device& device, Size size) {
  Tensor frame = device.host_tensor(DataType::UInt8, {size.height, size.width, 3});
  std::ranges::generate(frame.values<std::uint8_t>(), std::minstd_rand());
  return frame;
}

}  // namespace impasto::cli
