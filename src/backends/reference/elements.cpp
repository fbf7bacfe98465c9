// The primitives in which each element of the output stems from one element of each input.
#include <algorithm>

#include "backends/reference/calculator.h"
#include "backends/reference/kernels.h"

namespace impasto::reference {
namespace {

void copy(const View& from, const View& to, Memory memory) {
  const Array input(from, memory);
  const Array output(to, memory);
  for_each_index(to.shape, [&](const Index& index) { output.copy(index, input, input.offset(index)); });
}

template <class T>
void calculate(const Elementwise& map, Memory memory) {
  std::vector<Array> inputs;
  inputs.reserve(map.inputs.size());
  for (const View& view : map.inputs) inputs.emplace_back(view, memory);
  const Array output(map.output, memory);
  Calculator<T> calculator(map.formula, inputs.size());
  for_each_index(map.output.shape, [&](const Index& index) {
    for (std::size_t i = 0; i < inputs.size(); ++i) calculator.set_input(i, inputs[i].get<T>(index));
    output.set(index, calculator.result());
  });
}

}  // namespace

void run(const Elementwise& map, Memory memory) {
  if (map.formula.is_identity() && map.inputs[0].type == map.output.type) {
    return copy(map.inputs[0], map.output, memory);
  }
  switch (map.arithmetic) {
    case DataType::Float64: return calculate<double>(map, memory);
    case DataType::Int64: return calculate<std::int64_t>(map, memory);
    case DataType::UInt64: return calculate<std::uint64_t>(map, memory);
    default: return calculate<float>(map, memory);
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
    auto position = indices.get<std::int64_t>(index);
    if (position < 0) position += gather.axis_extent;
    position = std::clamp<std::int64_t>(position, 0, gather.axis_extent - 1);
    const std::int64_t offset = data.offset(index) + position * gather.axis_stride;
    if (gather.data.type == gather.output.type) {
      output.copy(index, data, offset);
    } else {
      output.set(index, load_element<double>(memory[gather.data.storage], gather.data.type, offset));
    }
  });
}

}  // namespace impasto::reference
