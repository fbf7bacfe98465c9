// Reductions, norms and softmax.
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/rows.h"

namespace impasto::vulkan {
namespace {

constexpr int kThreads = shader::kDefaultThreads;
/// Work is split until there are about this many workgroups, which fill a large GPU.
constexpr std::int64_t kAmpleGroups = 1024;

Op combining_op(Reduce::Kind kind) {
  return kind == Reduce::Kind::Product ? Op::Mul
         : kind == Reduce::Kind::Min   ? Op::Min
         : kind == Reduce::Kind::Max   ? Op::Max
                                       : Op::Add;
}

/// A reduction's views with their axes merged, and sorted into those that are kept and those that are
/// reduced.
struct ReduceAxes {
  ReduceAxes(const View& source, const View& output) {
    std::array views{source, broadcast(output, source.shape)};
    merge_axes(views);
    const int last = views[0].rank() - 1;
    reduces_rows = views[1].strides[last] == 0;
    row_length = views[0].shape[last];
    source_access = access_along(views[0], last);
    const auto axes_of = [&](View view, bool is_reduced) {
      for (int axis = last; axis >= 0; --axis) {
        if ((views[1].strides[axis] == 0) == is_reduced) continue;
        view.shape.erase(view.shape.begin() + axis);
        view.strides.erase(view.strides.begin() + axis);
      }
      return with_rank(std::move(view), 1);
    };
    kept = axes_of(views[0], false);
    reduced = axes_of(views[0], true);
    result = axes_of(views[1], false);
  }

  Shape items() const { return reduces_rows ? kept.shape : in_quads(kept.shape); }
  Shape terms() const { return reduces_rows ? in_quads(reduced.shape) : reduced.shape; }

  bool reduces_rows;
  std::int64_t row_length;
  int source_access;
  View kept;
  View reduced;
  View result;
};

/// Reduces in one pass or, if there are few results with many terms each, through partial results.
void add_reduction(ShaderKernel& kernel, const View& source, const View& output, Op op,
                   std::int64_t divisor) {
  constexpr std::int64_t kLaneTerms = 8;
  constexpr std::int64_t kMaxLaneTerms = 1024;  // A longer serial sum would lose accuracy.
  constexpr int kCoalescedItems = 32;
  const ReduceAxes axes(source, output);
  const DataType type = compute_type_for(source.type);
  const std::int64_t items = element_count(axes.items());
  const std::int64_t terms = element_count(axes.terms());
  const int lanes = power_of_two(
      terms / kLaneTerms, axes.reduces_rows ? kThreads : kThreads / power_of_two(items, kCoalescedItems));
  const std::int64_t groups = divide_up(items, kThreads / lanes);
  const std::int64_t wanted = std::max(std::min(terms / (lanes * 2 * kLaneTerms), kAmpleGroups / groups),
                                       divide_up(terms, lanes * kMaxLaneTerms));
  const std::int64_t part_terms = divide_up(terms, wanted);
  const std::int64_t parts = divide_up(terms, part_terms);

  View partials = with_rank(axes.result, axes.result.rank() + 1);
  if (parts > 1) {
    partials.shape[0] = parts;
    partials = kernel.add_scratch(type, partials.shape);
  }
  View result = partials;
  result.shape.erase(result.shape.begin());
  result.strides.erase(result.strides.begin());
  const int result_access = axes.reduces_rows ? shader::kStrided + code_of(result.type)
                                              : access_along(partials, partials.rank() - 1);
  kernel.add_pass({shader_for("reduce", type, kernel.gpu()),
                   {rank_constant(std::max(axes.kept.shape.size(), axes.reduced.shape.size())),
                    {"kResultAccess", result_access},
                    {"kSourceAccess", axes.source_access},
                    {"kCombine", code_of(op)},
                    {"kTermsInFlight", power_of_two(divide_up(part_terms, lanes), kLaneTerms)},
                    {"kReducesRows", axes.reduces_rows}}},
                  groups * parts, [=](const Dispatch& dispatch) {
                    return shader::Reduce{.kept = index_space(axes.items()),
                                          .reduced = index_space(axes.terms()),
                                          .result = strided(dispatch, result),
                                          .source_kept = strided(dispatch, axes.kept),
                                          .source_reduced = strided(dispatch, axes.reduced),
                                          .items = narrow(items),
                                          .terms = narrow(terms),
                                          .row_length = narrow(axes.row_length),
                                          .lanes = lanes,
                                          .parts = narrow(parts),
                                          .part_stride = narrow(partials.strides[0]),
                                          .part_terms = narrow(part_terms),
                                          .divisor = parts > 1 ? 1 : narrow(divisor)};
                  });
  if (parts > 1) add_reduction(kernel, partials, with_rank(axes.result, partials.rank()), op, divisor);
}

void add_row_pass(ShaderKernel& kernel, const View& source, const View& result, const Constants& constants,
                  const FusedLayerNorm& norm = {}) {
  constexpr std::int64_t kLaneElements = 32;
  constexpr std::int64_t kMaxKeptQuads = 16;
  constexpr std::int64_t kManyRows = 4096;
  const RowViews rows(source, result);
  const int last = source.rank() - 1;
  // Where a row's elements lie apart, neighbouring invocations read neighbouring rows.
  const bool is_across = row_alignment(source, last) == 0 && rows.count() >= kManyRows;
  const int lanes = is_across ? 1 : power_of_two(divide_up(rows.length(), kLaneElements), kThreads);
  const std::int64_t lane_quads = divide_up(rows.length(), 4 * lanes);
  Specialization specialization{"normalize_rows",
                                {rows.rank(),
                                 {"kCenters", norm.centers},
                                 {"kKeepsMean", norm.keeps_mean},
                                 {"kLanes", lanes},
                                 {"kKeptQuads", lane_quads <= kMaxKeptQuads ? lane_quads : 0},
                                 {"kResultAccess", access_along(result, last)},
                                 {"kSourceAccess", access_along(source, last)}}};
  kernel.add_pass(specialization.with(constants), divide_up(rows.count(), kThreads / lanes),
                  [=](const Dispatch& dispatch) {
                    shader::Rows block = rows.bind(dispatch);
                    block.gain = norm.gain ? address_in(dispatch, *norm.gain) : 0;
                    block.bias = norm.bias ? address_in(dispatch, *norm.bias) : 0;
                    block.epsilon = norm.epsilon;
                    return block;
                  });
}

}  // namespace

void add_passes(ShaderKernel& kernel, const Reduce& reduce) {
  add_reduction(kernel, reduce.input, reduce.output, combining_op(reduce.kind),
                reduce.kind == Reduce::Kind::Mean ? reduce.input.count() / reduce.output.count() : 1);
}

void add_passes(ShaderKernel& kernel, const Softmax& softmax) {
  kernel.set_name("softmax");
  add_row_pass(kernel, softmax.input, softmax.output, {{"kIsSoftmax", true}});
}

void add_passes(ShaderKernel& kernel, const LayerNorm& norm) {
  kernel.set_name("layer norm");
  add_row_pass(kernel, norm.input, norm.output, {}, norm.parameters());
}

View add_pixel_factors(ShaderKernel& kernel, const View& image, const FusedLayerNorm& norm) {
  const View factors =
      kernel.add_scratch(DataType::Float32, {image.shape[Batch], image.shape[Row], image.shape[Column], 2});
  add_row_pass(kernel, image, factors, {{"kWritesFactors", true}}, norm);
  return factors;
}

shader::Moments moments_in(const Dispatch& dispatch, const View& moments) {
  return {address_in(dispatch, moments), narrow(moments.shape[1]), narrow(moments.shape[2])};
}

void add_norm_factors(ShaderKernel& kernel, const View& moments, const NormScaleShift& factors) {
  // A group norm has few groups of many parts, which larger workgroups read sooner.
  constexpr std::int64_t kManyParts = 2048;
  const int most =
      floor_power_of_two(narrow(kernel.gpu().properties.limits.maxComputeWorkGroupInvocations), 1024);
  const int threads = moments.shape[2] * factors.group_size > kManyParts ? most : kThreads;
  kernel.add_pass({"norm_factors", {}, threads}, moments.shape[0] * moments.shape[1] / factors.group_size,
                  [=](const Dispatch& dispatch) {
                    return shader::NormFactors{moments_in(dispatch, moments),
                                               address_in(dispatch, factors.gamma),
                                               address_in(dispatch, factors.beta),
                                               address_in(dispatch, factors.scale),
                                               address_in(dispatch, factors.shift),
                                               narrow(factors.gamma.strides[0]),
                                               narrow(factors.beta.strides[0]),
                                               factors.epsilon,
                                               factors.group_size};
                  });
}

void add_passes(ShaderKernel& kernel, const InstanceNormStats& norm) {
  constexpr std::int64_t kLanePixels = 32;
  const Shape& shape = norm.input.shape;
  const int vectors = power_of_two(divide_up(shape[Channel], 4), 32);
  const std::int64_t pixels = shape[Row] * shape[Column];
  const std::int64_t part_pixels = kLanePixels * kThreads / vectors;
  const std::int64_t parts = divide_up(pixels, part_pixels);
  const View moments = kernel.add_scratch(DataType::Float32, {shape[Batch], shape[Channel], parts, 4});
  kernel.add_pass({"gather_moments", {{"kSourceAccess", access_along(norm.input, Channel)}}},
                  shape[Batch] * parts * divide_up(shape[Channel], 4 * vectors),
                  [=](const Dispatch& dispatch) {
                    return shader::GatherMoments{image(dispatch, norm.input), moments_in(dispatch, moments),
                                                 divisor(shape[Column]),      narrow(pixels),
                                                 narrow(part_pixels),         vectors};
                  });
  add_norm_factors(kernel, moments, norm.factors);
}

}  // namespace impasto::vulkan
