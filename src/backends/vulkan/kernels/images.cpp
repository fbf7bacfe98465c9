// Pooling, resampling, grid sampling and the gradient of a convolution's weights.
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/operands.h"

namespace impasto::vulkan {
namespace {

/// Adds a pass of a shader that includes sampling.glsl. `bind(dispatch, images)` returns its parameters.
template <class Bind>
void add_sampling(ShaderKernel& kernel, Specialization specialization, const View& source, const View& result,
                  const Bind& bind) {
  const Shape shape = in_quads(result.shape);
  specialization.with({rank_constant(shape.size()),
                       {"kResultAccess", access_along(result, Channel)},
                       {"kSourceAccess", access_along(source, Channel)}});
  kernel.add_pass(specialization, groups_for(element_count(shape)), [=](const Dispatch& dispatch) {
    return bind(dispatch, shader::Sampling{index_space(shape), image(dispatch, result),
                                           image(dispatch, source), narrow(element_count(shape))});
  });
}

Address upload_table(ShaderKernel& kernel, const Resample::Axis& axis) {
  std::vector<std::pair<std::int32_t, float>> taps;
  for (std::size_t i = 0; i < axis.positions.size(); ++i)
    taps.emplace_back(axis.positions[i], axis.weights[i]);
  return kernel.keep(kernel.upload(std::as_bytes(std::span(taps))));
}

/// Resamples along the axes that are not null.
void add_resampling(ShaderKernel& kernel, const View& source, const View& result, const Resample::Axis* rows,
                    const Resample::Axis* columns, bool shades) {
  constexpr int kMaxUnrolledTaps = 4;
  const shader::Resample tables{.row_table = rows != nullptr ? upload_table(kernel, *rows) : 0,
                                .column_table = columns != nullptr ? upload_table(kernel, *columns) : 0,
                                .row_taps = rows != nullptr ? rows->taps : 1,
                                .column_taps = columns != nullptr ? columns->taps : 1};
  const auto unrolled = [](int taps) { return taps <= kMaxUnrolledTaps ? taps : 0; };
  const Specialization specialization{kernel.variant_for("resample", result.type),
                                      {{"kShades", shades},
                                       {"kRowTaps", unrolled(tables.row_taps)},
                                       {"kColumnTaps", unrolled(tables.column_taps)}}};
  add_sampling(kernel, specialization, source, result,
               [=](const Dispatch& /*dispatch*/, const shader::Sampling& images) {
                 shader::Resample block = tables;
                 block.images = images;
                 return block;
               });
}

shader::SampleAxis sample_axis(const Dispatch& dispatch, const SampleAxis& axis,
                               const GridSample::Coordinate& coordinate) {
  shader::SampleAxis block{.offset = coordinate.offset,
                           .term_count = narrow(std::ssize(coordinate.terms)),
                           .extent = axis.extent,
                           .span = axis.span(),
                           .margin = axis.margin(),
                           .fringe = axis.fringe(),
                           .mirrors = axis.mirrors(),
                           .is_nearest = axis.is_nearest};
  for (int i = 0; i < block.term_count; ++i) {
    View term = coordinate.terms[i];
    term.shape.resize(4, 1);
    term.strides.resize(4);
    block.terms[i] = image(dispatch, term);
    block.factors[i] = coordinate.factors[i];
    block.types[i] = code_of(term.type);
  }
  return block;
}

}  // namespace

void add_passes(ShaderKernel& kernel, const Pool& pool) {
  const auto along = [&](const Pool::Axis& axis, ImageAxis place) {
    return shader::PoolAxis{narrow(pool.input.shape[place]),
                            axis.taps,
                            axis.stride,
                            axis.dilation,
                            axis.origin,
                            narrow(axis.counted_begin),
                            narrow(axis.counted_end)};
  };
  add_sampling(kernel, {"pool", {{"kIsMax", pool.kind == Pool::Kind::Max}}}, pool.input, pool.output,
               [rows = along(pool.rows, Row), columns = along(pool.columns, Column)](
                   const Dispatch& /*dispatch*/, const shader::Sampling& images) {
                 return shader::Pool{images, rows, columns};
               });
}

void add_passes(ShaderKernel& kernel, const Resample& resample) {
  constexpr std::int64_t kMaxDirectTaps = 36;
  if (std::int64_t{resample.rows.taps} * resample.columns.taps <= kMaxDirectTaps)
    return add_resampling(kernel, resample.input, resample.output, &resample.rows, &resample.columns,
                          resample.shades);
  Shape shape = resample.input.shape;
  shape[Row] = resample.output.shape[Row];
  const View between = kernel.add_scratch(DataType::Float32, shape);
  add_resampling(kernel, resample.input, between, &resample.rows, nullptr, false);
  add_resampling(kernel, between, resample.output, nullptr, &resample.columns, resample.shades);
}

void add_passes(ShaderKernel& kernel, const GridSample& sample) {
  std::vector<GridSample::Coordinate> coordinates = sample.coordinates;
  for (int axis = 0; sample.coordinates.empty() && axis < 2; ++axis)
    coordinates.push_back({{sliced(sample.grid, Channel, axis, 1)}, {1}});
  add_sampling(kernel, {"grid_sample"}, sample.input, sample.output,
               [=](const Dispatch& dispatch, const shader::Sampling& images) {
                 return shader::GridSample{images, sample_axis(dispatch, sample.rows, coordinates[1]),
                                           sample_axis(dispatch, sample.columns, coordinates[0])};
               });
}

void add_passes(ShaderKernel& kernel, const ConvBackwardWeights& wgrad) {
  kernel.add_pass({"conv_backward_weights",
                   {rank_constant(wgrad.output.shape.size()),
                    {"kSourceType", code_of(wgrad.input.type)},
                    {"kGradientType", code_of(wgrad.gradient.type)}}},
                  groups_for(wgrad.output.count()), [=](const Dispatch& dispatch) {
                    const auto along = [&](const ConvAxis& axis, ImageAxis place) {
                      return shader::GradientAxis{narrow(wgrad.input.shape[place]),
                                                  narrow(wgrad.gradient.shape[place]), axis.stride,
                                                  axis.dilation, axis.before};
                    };
                    return shader::ConvBackwardWeights{index_space(wgrad.output.shape),
                                                       image(dispatch, wgrad.input),
                                                       image(dispatch, wgrad.gradient),
                                                       address_in(dispatch, wgrad.output),
                                                       along(wgrad.rows, Row),
                                                       along(wgrad.columns, Column),
                                                       narrow(wgrad.gradient.shape[Batch]),
                                                       narrow(wgrad.output.count())};
                  });
}

}  // namespace impasto::vulkan
