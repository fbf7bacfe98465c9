#include "train/recipes/preprocessing.h"

#include "base/elements.h"
#include "base/fail.h"
#include "frames/detection/detect.h"
#include "frames/metadata.h"
#include "runtime/internals.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

GraphValue encode(ImageBuilder& builder, const ImageValue& image, const PixelEncoding& encoding) {
  return builder.affine(encoding.is_bgr ? builder.reverse_channels(image) : image, encoding.normalization);
}

ImageValue decode(ImageBuilder& builder, const ImageValue& image, const PixelEncoding& encoding) {
  const ImageValue levels = builder.affine(image, encoding.normalization.inverse());
  return encoding.is_bgr ? builder.reverse_channels(levels) : levels;
}

PreprocessingGraph::PreprocessingGraph(const Shape& sample) {
  constexpr std::int64_t kAny = TensorInfo::kAnySize;
  const GraphValue bytes =
      builder_.input({"pixels", DataType::UInt8, {kAny, sample[0], sample[1], sample[2]}});
  scalars_ = builder_.input({"scalars", DataType::Float32, {kAny, RawBatch::kScalars}});
  pixels_ = {builder_.transpose(builder_.cast(bytes, DataType::Float32), {0, 3, 1, 2}),
             sample[2],
             {sample[1], sample[0]}};
}

GraphValue PreprocessingGraph::scalar(int index) {
  return builder_.node("Reshape", {builder_.slice(scalars_, 1, index, 1), builder_.integers({-1, 1, 1, 1})});
}

Model PreprocessingGraph::finish(const GraphValue& input, const GraphValue& target) && {
  builder_.output(input);
  builder_.output(target);
  return Internals::make_model(std::move(builder_).graph());
}

PictureModel::PictureModel(const Model& given, const FrameOptions& options)
    : model(with_options(given, options)) {
  const FrameOptions all = with_metadata({}, model.info());
  const ModelSignature signature = detect_signature(model, all);
  const auto suits = [](const ImagePort& port) {
    return port.channels == 3 && port.has_batch && !port.channels_last && port.frames == 1 &&
           is_float(port.type);
  };
  if (!suits(signature.input) || !suits(signature.output) ||
      signature.output.name != model.info().outputs[0].name || all.linear.value_or(false))
    fail("this recipe trains models from RGB to RGB, as floats in NCHW; this one takes {} and gives {}",
         signature.takes(), signature.gives());
  input = {signature.input_normalization.encoding(3), all.bgr.value_or(false)};
  output = {signature.output_normalization.encoding(3), input.is_bgr};
  scale = signature.size_rule.scale_x;

  // The value ranges may have been detected from the weights, which training changes, so they are recorded in
  // the result's metadata.
  FrameOptions found{.range = signature.input_normalization.range,
                     .mean = signature.input_normalization.mean,
                     .deviation = signature.input_normalization.deviation};
  if (signature.output_normalization != signature.input_normalization)
    found.out_range = signature.output_normalization.extremes();
  model = with_options(model, found);
}

}  // namespace impasto::train
