#include "train/recipes/preprocessing.h"

#include "base/elements.h"
#include "base/fail.h"
#include "frames/detection/detect.h"
#include "frames/metadata.h"
#include "runtime/internals.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

PreprocessingGraph::PreprocessingGraph(const Shape& sample) {
  constexpr std::int64_t kAny = TensorInfo::kAnySize;
  graph_.inputs = {{"pixels", DataType::UInt8, {kAny, sample[0], sample[1], sample[2]}},
                   {"scalars", DataType::Float32, {kAny, RawBatch::kScalars}}};
  pixels_ = {writer_.transpose(writer_.cast("pixels", DataType::UInt8, DataType::Float32), {0, 3, 1, 2}),
             sample[2],
             {sample[1], sample[0]}};
}

std::string PreprocessingGraph::scalar(int index) {
  return writer_.node("Reshape", {writer_.slice("scalars", 1, index, 1), writer_.integers({-1, 1, 1, 1})});
}

std::string PreprocessingGraph::encode(const Planes& levels, const PixelEncoding& encoding) {
  return writer_.affine(encoding.is_bgr ? writer_.reverse_channels(levels) : levels, encoding.from_levels)
      .name;
}

Model PreprocessingGraph::finish(const std::string& input, const std::string& target,
                                 DataType target_type) && {
  writer_.output(input, DataType::Float32);
  writer_.output(target, target_type);
  return Internals::make_model(std::move(graph_));
}

PictureModel::PictureModel(const Model& given, const FrameOptions& options)
    : model(with_options(given, options)) {
  const FrameOptions all = with_metadata({}, model.info());
  const Anatomy anatomy = understand(model, all);
  const auto suits = [](const Port& port) {
    return port.channels == 3 && port.has_batch && !port.channels_last && port.frames == 1 &&
           is_float(port.type);
  };
  if (!suits(anatomy.input) || !suits(anatomy.output) ||
      anatomy.output.name != model.info().outputs[0].name || all.linear.value_or(false))
    fail("this recipe trains models from RGB to RGB, as floats in NCHW; this one takes {} and gives {}",
         anatomy.takes(), anatomy.gives());
  input = {anatomy.input_values.encoding(3), all.bgr.value_or(false)};
  output = {anatomy.output_values.encoding(3), input.is_bgr};
  scale = anatomy.sizing.scale_x;

  // The value ranges may have been detected from the weights, which training changes, so they are recorded in
  // the result's metadata.
  FrameOptions found{.range = anatomy.input_values.range,
                     .mean = anatomy.input_values.mean,
                     .deviation = anatomy.input_values.deviation};
  if (anatomy.output_values != anatomy.input_values) found.out_range = anatomy.output_values.extremes();
  model = with_options(model, found);
}

}  // namespace impasto::train
