#include "frames/detection/detect.h"
#include "frames/notes.h"

namespace impasto {

FrameTraits frame_traits(const Model& model, const FrameOptions& options) {
  const FrameOptions all = with_metadata(options, model.info());
  const ModelSignature signature = detect_signature(model, all);
  const SizeRule& size_rule = signature.size_rule;
  const ReceptiveField field = receptive_field(model, signature);
  return {.takes = signature.takes(),
          .gives = signature.gives(),
          .channels = signature.input.channels,
          .scale = size_rule.scale_x,
          .size_multiple = size_rule.multiple,
          .width = size_rule.base_size.width,
          .height = size_rule.base_size.height,
          .receptive_field = field.side,
          .has_statistics = field.has_statistics,
          .has_state = !signature.states.empty(),
          .values = explain_values(signature, all),
          .input_extremes = signature.input_normalization.extremes(),
          .output_extremes = signature.output_normalization.extremes()};
}

}  // namespace impasto
