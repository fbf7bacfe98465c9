#include "frames/detection/detect.h"
#include "frames/notes.h"

namespace impasto {

FrameTraits frame_traits(const Model& model, const FrameOptions& options) {
  const FrameOptions all = with_metadata(options, model.info());
  const ModelSignature signature = detect_signature(model, all);
  const SizeRule& sizing = signature.sizing;
  const ReceptiveField field = receptive_field(model, signature);
  return {.takes = signature.takes(),
          .gives = signature.gives(),
          .channels = signature.input.channels,
          .scale = sizing.scale_x,
          .size_multiple = sizing.multiple,
          .width = sizing.base_size.width,
          .height = sizing.base_size.height,
          .receptive_field = field.side,
          .has_statistics = field.has_statistics,
          .has_state = !signature.states.empty(),
          .values = explain_values(signature, all),
          .input_extremes = signature.input_values.extremes(),
          .output_extremes = signature.output_values.extremes()};
}

}  // namespace impasto
