// Prologue fusion. Each `absorb` fuses the producer of the source at `index` into the convolution, which then
// reads the producer's input.
#include <algorithm>

#include "passes/fusion/affine.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"

namespace impasto {
namespace {

bool reads_outside(const Convolution& conv) {
  return overhang(conv.rows, conv.sources[0].rows(), conv.result_rows()) > 0 ||
         overhang(conv.columns, conv.sources[0].columns(), conv.result_columns()) > 0;
}

std::optional<Convolution> absorb(const Pad& pad, Convolution conv, std::size_t index, Program& /*program*/) {
  ConvolutionSource& source = conv.sources[index];
  const std::optional<ImageAxes> axes = ImageAxes::between(pad.output, source.view);
  if (!axes || conv.sources.size() > 1 || source.upsample > 1) return std::nullopt;

  const bool is_constant = pad.border == Border::Constant;
  if (is_constant && (pad.constant != 0 || source.shift)) return std::nullopt;
  if (reads_outside(conv) && !(is_constant && conv.border == Border::Constant)) return std::nullopt;
  const View input = axes->translate(pad.input);
  const auto is_padded = [&](ImageAxis axis) { return input.shape[axis] != source.view.shape[axis]; };
  if (is_padded(Batch) || is_padded(Channel) || !suits_conv_source(input)) return std::nullopt;

  const Shape before = axes->translate(pad.before, 0);
  for (int& origin : conv.rows.origins) origin -= static_cast<int>(before[Row]);
  for (int& origin : conv.columns.origins) origin -= static_cast<int>(before[Column]);
  conv.border = pad.border;
  source.view = input;
  return conv;
}

std::optional<Convolution> absorb(const Concat& concat, Convolution conv, std::size_t index,
                                  Program& /*program*/) {
  const ConvolutionSource whole = conv.sources[index];
  const std::optional<Concat> joined = as_image_concat(concat, whole.view);
  if (!joined || conv.groups > 1) return std::nullopt;

  auto position = conv.sources.erase(conv.sources.begin() + static_cast<std::ptrdiff_t>(index));
  std::int64_t first_channel = 0;
  for (const View& input : joined->inputs) {
    ConvolutionSource part = whole;
    part.view = input;
    if (!suits_conv_source(part.view)) return std::nullopt;
    const std::int64_t channels = part.view.shape[Channel];
    if (part.scale) part.scale = sliced(*part.scale, 1, first_channel, channels);
    if (part.shift) part.shift = sliced(*part.shift, 1, first_channel, channels);
    first_channel += channels;
    position = conv.sources.insert(position, std::move(part)) + 1;
  }
  return conv;
}

/// Redirects `image` from the output of a nearest upsampling to its input.
bool read_through(const Resample& resample, Upsampled& image) {
  const std::optional<int> factor = nearest_upsample_factor(resample);
  if (!factor || !same_elements(image.view, resample.output)) return false;
  image.view = resample.input;
  image.upsample *= *factor;
  return true;
}

std::optional<Convolution> absorb(const Resample& resample, Convolution conv, std::size_t index,
                                  Program& /*program*/) {
  if (!suits_conv_source(resample.input) || !read_through(resample, conv.sources[index])) return std::nullopt;
  return conv;
}

std::optional<View> factor_view(const ChannelFactor& factor, float neutral, const View& image,
                                Program& program) {
  if (factor.is_always(neutral)) return std::nullopt;
  if (factor.computed) return factor.computed;
  Tensor values(DataType::Float32, {image.shape[Channel]});
  std::ranges::copy(factor.known, values.values<float>().begin());
  return broadcast(program.add_constant(values), {image.shape[Batch], image.shape[Channel]});
}

std::optional<Convolution> absorb(const Elementwise& producer, Convolution conv, std::size_t index,
                                  Program& program) {
  ConvolutionSource& source = conv.sources[index];
  const std::optional<Elementwise> map =
      program.is_whole(source.view) ? reindexed_as_output(producer, source.view) : std::nullopt;
  const std::optional<ChannelAffine> affine =
      map ? as_channel_affine(*map, main_input(*map), program) : std::nullopt;
  if (!affine || !suits_conv_source(affine->image)) return std::nullopt;

  source.view = affine->image;
  if (map->expr.is_identity()) return conv;
  if (source.scale || source.shift) return std::nullopt;
  source.scale = factor_view(affine->scale, 1, source.view, program);
  source.shift = factor_view(affine->shift, 0, source.view, program);
  // A negative inner slope leaves nothing negative for the outer activation to change.
  source.negative_slope = affine->negative_slope * (affine->negative_slope < 0 ? 1 : source.negative_slope);
  return conv;
}

template <class Other>
std::optional<Convolution> absorb(const Other& /*producer*/, const Convolution& /*conv*/,
                                  std::size_t /*index*/, Program& /*program*/) {
  return std::nullopt;
}

std::optional<Convolution> absorb_everywhere(const Primitive& producer, const Convolution& reader,
                                             Program& program) {
  const StorageId storage = outputs_of(producer)[0]->storage;
  std::optional<Convolution> conv = reader;
  for (std::size_t index = reader.sources.size(); conv && index-- > 0;) {
    if (conv->sources[index].view.storage != storage) continue;
    conv = std::visit([&](const auto& step) { return absorb(step, std::move(*conv), index, program); },
                      producer);
  }
  const auto* resample = std::get_if<Resample>(&producer);
  if (conv && resample != nullptr) {
    for (Upsampled& operand : conv->operands) read_through(*resample, operand);
  }
  return conv;
}

/// Whether recomputing the step in each reader costs less than storing its result.
bool is_cheap_to_recompute(const Elementwise& map) {
  const auto is_large = [&](const View& input) { return distinct_count(input) == map.output.count(); };
  const auto is_simple = [](const Instruction& each) {
    return each.op == Op::Add || each.op == Op::Sub || each.op == Op::Mul || each.op == Op::Max ||
           each.op == Op::PRelu;
  };
  return std::ranges::count_if(map.inputs, is_large) <= 1 &&
         std::ranges::all_of(map.expr.instructions, is_simple);
}

/// Fuses a nearest upsampling into an element-wise step, as a stride of zero along two extra axes.
std::optional<Elementwise> reading_through(const Resample& resample, const Elementwise& reader,
                                           const Program& program) {
  const View& small = resample.input;
  const std::optional<int> factor = nearest_upsample_factor(resample);
  std::optional<Consumer> consumer = factor ? as_consumer(resample.output, reader, program) : std::nullopt;
  if (!consumer) return std::nullopt;

  const auto split = [&](const View& view, std::int64_t repeats) {
    const Shape& shape = small.shape;
    return *reshaped(view, {shape[Batch], shape[Row], repeats, shape[Column], repeats, shape[Channel]});
  };
  Elementwise& map = consumer->map;
  map.output = split(map.output, *factor);
  for (View& input : map.inputs) {
    input = input.storage == resample.output.storage ? broadcast(split(small, 1), map.output.shape)
                                                     : split(input, *factor);
  }
  if (!has_long_runs(map)) return std::nullopt;
  return map;
}

/// Returns the reader with the producer fused in, so that it no longer reads the producer's output.
std::optional<Primitive> with_producer_fused(const Primitive& producer, const Primitive& reader,
                                             Program& program) {
  std::optional<Primitive> result;
  const auto* map = std::get_if<Elementwise>(&producer);
  const auto* resample = std::get_if<Resample>(&producer);
  if (const auto* conv = std::get_if<Convolution>(&reader)) {
    result = absorb_everywhere(producer, *conv, program);
  } else if (map != nullptr && std::holds_alternative<Elementwise>(reader) && is_cheap_to_recompute(*map)) {
    result = inlined(*map, std::get<Elementwise>(reader), program);
  } else if (resample != nullptr && std::holds_alternative<Elementwise>(reader)) {
    result = reading_through(*resample, std::get<Elementwise>(reader), program);
  }
  const StorageId storage = outputs_of(producer)[0]->storage;
  const auto is_produced = [&](const View* view) { return view->storage == storage; };
  if (!result || std::ranges::any_of(inputs_of(*result), is_produced)) return std::nullopt;
  return result;
}

void fuse_into_readers(Rewriter& rewriter, StepId step) {
  const StorageId storage = outputs_of(rewriter.primitive(step))[0]->storage;
  if (!rewriter.is_intermediate(storage)) return;
  const std::vector<StepId> readers = rewriter.readers(storage);
  std::vector<Primitive> rewritten;
  for (const StepId reader : readers) {
    std::optional<Primitive> fused =
        with_producer_fused(rewriter.primitive(step), rewriter.primitive(reader), rewriter.program());
    if (!fused || !rewriter.accepts(*fused)) return;
    rewritten.push_back(std::move(*fused));
  }
  rewriter.remove(step);
  for (std::size_t i = 0; i < readers.size(); ++i) rewriter.replace(readers[i], std::move(rewritten[i]));
}

}  // namespace

void fuse_prologues(Rewriter& rewriter) {
  // The walk is backwards, so that each convolution absorbs its producers from the nearest to the farthest.
  for (StepId step = rewriter.step_count() - 1; step >= 0; --step) {
    if (rewriter.get<Pad>(step) || rewriter.get<Concat>(step) || rewriter.get<Resample>(step) ||
        rewriter.get<Elementwise>(step)) {
      fuse_into_readers(rewriter, step);
    }
  }
}

}  // namespace impasto
