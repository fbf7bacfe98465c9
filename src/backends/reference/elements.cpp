// Element-wise, copying, indexing and random primitives.
#include <algorithm>
#include <numbers>

#include "backends/reference/expr_evaluator.h"
#include "backends/reference/kernels.h"
#include "graph/random.h"

namespace impasto::reference {
namespace {

void copy(const View& from, const View& to, Memory memory) {
  const Array input(from, memory);
  const Array output(to, memory);
  for_each_index(to.shape, [&](const Index& index) { output.copy(index, input, input.offset(index)); });
}

template <class T>
void evaluate_as(const Elementwise& map, Memory memory) {
  std::vector<Array> inputs;
  inputs.reserve(map.inputs.size());
  for (const View& view : map.inputs) inputs.emplace_back(view, memory);
  const Array output(map.output, memory);
  ExprEvaluator<T> evaluator(map.expr, inputs.size());
  for_each_index(map.output.shape, [&](const Index& index) {
    for (std::size_t i = 0; i < inputs.size(); ++i) evaluator.set_input(i, inputs[i].get<T>(index));
    output.set(index, evaluator.result());
  });
}

}  // namespace

void run(const Elementwise& map, Memory memory) {
  if (map.expr.is_identity() && map.inputs[0].type == map.output.type) {
    return copy(map.inputs[0], map.output, memory);
  }
  switch (map.arithmetic) {
    case DataType::Float64: return evaluate_as<double>(map, memory);
    case DataType::Int64: return evaluate_as<std::int64_t>(map, memory);
    case DataType::UInt64: return evaluate_as<std::uint64_t>(map, memory);
    default: return evaluate_as<float>(map, memory);
  }
}

void run(const Pad& pad, Memory memory) {
  const Array input(pad.input, memory);
  const Array output(pad.output, memory);
  Index source(pad.input.shape.size());
  for_each_index(pad.output.shape, [&](const Index& index) {
    for (int axis = 0; axis < pad.input.rank(); ++axis) {
      source[axis] = resolve_border(index[axis] - pad.before[axis], input.extent(axis), pad.border);
    }
    if (std::ranges::find(source, -1) != source.end()) {
      output.set(index, pad.constant);
    } else if (pad.input.type == pad.output.type) {
      output.copy(index, input, input.offset(source));
    } else {
      output.set(index, input.get(source));
    }
  });
}

void run(const Concat& concat, Memory memory) {
  std::int64_t start = 0;
  for (const View& part : concat.inputs) {
    const std::int64_t extent = part.shape[concat.axis];
    run(Elementwise{.inputs = {part}, .output = sliced(concat.output, concat.axis, start, extent)}, memory);
    start += extent;
  }
}

void run(const Gather& gather, Memory memory) {
  const Array data(gather.data, memory);
  const Array indices(gather.indices, memory);
  const Array output(gather.output, memory);
  for_each_index(gather.output.shape, [&](const Index& index) {
    const std::int64_t position = resolve_index(indices.get<std::int64_t>(index), gather.axis_extent);
    const std::int64_t offset = data.offset(index) + position * gather.axis_stride;
    if (gather.data.type == gather.output.type) {
      output.copy(index, data, offset);
    } else {
      output.set(index, load_element<double>(memory[gather.data.storage], gather.data.type, offset));
    }
  });
}

void run(const Scatter& scatter, Memory memory) {
  copy(scatter.data, scatter.output, memory);
  const Array indices(scatter.indices, memory);
  const Array updates(scatter.updates, memory);
  const Array output(scatter.output, memory);
  for_each_index(scatter.updates.shape, [&](const Index& index) {
    Index target = index;
    target[scatter.axis] = resolve_index(indices.get<std::int64_t>(index), output.extent(scatter.axis));
    if (!scatter.combine) return output.copy(target, updates, updates.offset(index));
    with_wide_type(scatter.output.type, [&]<class T>(T) {
      output.set(target, apply_op(*scatter.combine, output.get<T>(target), updates.get<T>(index)));
    });
  });
}

void run(const OneHot& hot, Memory memory) {
  const Array indices(hot.indices, memory);
  const Array values(hot.values, memory);
  const Array output(hot.output, memory);
  for_each_index(hot.output.shape, [&](const Index& index) {
    const bool is_on = OneHot::class_of(indices.get<std::int64_t>(index), hot.wrap) == index[1];
    output.copy(index, values, hot.values.offset + (is_on ? hot.values.strides[0] : 0));
  });
}

void run(const Random& random, Memory memory) {
  const auto run_number = Array(random.run, memory).get<std::uint64_t>(Index{});
  float* output = reinterpret_cast<float*>(memory[random.output.storage]) + random.output.offset;
  for (std::int64_t i = 0, count = random.output.count(); i < count; ++i) {
    const philox::Words words = philox::words(random.seed, run_number, i / philox::kWords);
    float number = philox::uniform(words[i % philox::kWords]);
    if (random.is_normal) {
      const double radius = std::sqrt(-2 * std::log(1.0 - philox::uniform(words[i & 2])));
      const double angle = 2 * std::numbers::pi * (philox::uniform(words[(i & 2) + 1]) - 0.5);
      number = static_cast<float>(radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)));
    }
    const volatile float scaled = number * random.scale;  // `volatile` prevents contraction into an FMA.
    output[i] = std::min(scaled + random.shift, random.ceiling);
  }
}

}  // namespace impasto::reference
