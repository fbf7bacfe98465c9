// The primitives that read or write indices.
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/rows.h"

namespace impasto::vulkan {
namespace {

/// Adds a pass over a result, a source and indices of one shape. `block` has the members that describe the
/// axis.
void add_indexing(ShaderKernel& kernel, Specialization specialization, const std::vector<View>& views,
                  const shader::Indexing& block) {
  kernel.add_pass(
      specialization.with({rank_constant(views[0].shape.size()), {"kIndexType", code_of(views[2].type)}}),
      groups_for(views[0].count()), [=](const Dispatch& dispatch) {
        shader::Indexing bound = block;
        bound.space = index_space(views[0].shape);
        bound.result = strided(dispatch, views[0]);
        bound.source = strided(dispatch, views[1]);
        bound.indices = strided(dispatch, views[2]);
        bound.items = narrow(views[0].count());
        return bound;
      });
}

Specialization gather_shader(const View& result, const View& source, bool is_one_hot) {
  return {"gather",
          {{"kResultType", code_of(result.type)},
           {"kSourceType", code_of(source.type)},
           {"kIsOneHot", is_one_hot}}};
}

}  // namespace

void add_passes(ShaderKernel& kernel, const Gather& gather) {
  std::vector views{gather.output, gather.data, gather.indices};
  merge_axes(views);
  add_indexing(kernel, gather_shader(gather.output, gather.data, false), views,
               {.axis_extent = narrow(gather.axis_extent), .axis_stride = narrow(gather.axis_stride)});
}

void add_passes(ShaderKernel& kernel, const OneHot& hot) {
  kernel.set_name("one-hot");
  add_indexing(kernel, gather_shader(hot.output, hot.values, true),
               {hot.output, broadcast(sliced(hot.values, 0, 0, 1), hot.output.shape), hot.indices},
               {.axis_extent = narrow(hot.wrap), .axis_stride = narrow(hot.values.strides[0])});
}

void add_passes(ShaderKernel& kernel, const Scatter& scatter) {
  kernel.set_name("scatter");
  add_passes(kernel, Elementwise{.inputs = {scatter.data}, .output = scatter.output});
  if (scatter.updates.count() == 0) return;
  const int axis = scatter.axis;
  const DataType type = scatter.output.type;
  const Specialization specialization{
      shader_for("scatter", scatter.combine ? compute_type_for(type) : DataType::Float32, kernel.gpu()),
      {{"kType", code_of(type)}, {"kCombine", code_of(scatter.combine.value_or(Op::Identity))}}};
  const auto add_updates = [&](std::int64_t first, std::int64_t lines, std::int64_t serial_updates) {
    std::vector views{scatter.output, sliced(scatter.updates, axis, first, lines),
                      sliced(scatter.indices, axis, first, lines)};
    views[0].shape = views[1].shape;
    views[0].strides[axis] = 0;
    add_indexing(kernel, specialization, views,
                 {.axis_extent = narrow(scatter.output.shape[axis]),
                  .axis_stride = narrow(scatter.output.strides[axis]),
                  .updates = narrow(serial_updates),
                  .update_stride = narrow(scatter.updates.strides[axis]),
                  .index_stride = narrow(scatter.indices.strides[axis])});
  };
  const std::int64_t extent = scatter.updates.shape[axis];
  if (!scatter.combine || size_of(type) < 8) return add_updates(0, extent, 1);
  // Updates of 8 bytes apply one after another, in passes that stay far from a driver's timeout.
  constexpr std::int64_t kPassUpdates = 8192;
  constexpr double kSerialUpdateFlops = 1e6;
  for (std::int64_t first = 0; first < extent; first += kPassUpdates)
    add_updates(first, 1, std::min(kPassUpdates, extent - first));
  kernel.add_work(kSerialUpdateFlops * static_cast<double>(extent));
}

void add_passes(ShaderKernel& kernel, const TopK& top) {
  constexpr std::int64_t kMaxSelectionSteps = 2048;
  const RowViews rows(top.input, top.output);
  const int count = narrow(top.output.shape.back());
  const bool sorts = rows.length() * count > kMaxSelectionSteps;
  const Specialization specialization{
      "top_k",
      {rows.rank(), {"kType", code_of(top.input.type)}, {"kLargestFirst", top.largest}, {"kSorts", sorts}}};
  if (!sorts) {
    return kernel.add_pass(specialization, groups_for(rows.count()), [=](const Dispatch& dispatch) {
      return shader::TopK{.rows = rows.bind(dispatch), .count = count};
    });
  }
  View runs = kernel.add_scratch(DataType::Int32, top.input.shape);
  View merged = kernel.add_scratch(DataType::Int32, top.input.shape);
  for (std::int64_t length = 1; length < rows.length(); length *= 2, std::swap(runs, merged)) {
    kernel.add_pass(specialization, groups_for(top.input.count()), [=](const Dispatch& dispatch) {
      return shader::TopK{rows.bind(dispatch), length > 1 ? address_in(dispatch, runs) : 0,
                          2 * length < rows.length() ? address_in(dispatch, merged) : 0, narrow(length),
                          count};
    });
  }
}

}  // namespace impasto::vulkan
