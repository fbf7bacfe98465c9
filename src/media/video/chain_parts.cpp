#include "media/video/chain_parts.h"

#include "frames/detection/detect.h"
#include "frames/model_chain.h"
#include "media/video/interpolating_model.h"

namespace impasto::video {

ChainPart conversion_part(FrameOptions options) {
  options.range = options.out_range = ValueRange();
  return {ChainPart::Role::Conversion, identity_model(), std::move(options)};
}

std::vector<ChainPart> split_chain(const Model& first, const FrameOptions& given, bool interpolates,
                                   const Device& device) {
  FrameOptions options = given;
  options.steady = true;
  options.scale.reset();
  options.size.reset();
  std::vector<Model> models{first};
  models.insert(models.end(), options.then.begin(), options.then.end());
  const std::size_t count = models.size();

  std::optional<std::size_t> interpolator;
  for (std::size_t i = 0; interpolates && i < count; ++i) {
    const std::optional<Model> adapted = as_interpolator(models[i]);
    if (!adapted) continue;
    if (interpolator) fail("models {} and {} of the chain both interpolate", *interpolator + 1, i + 1);
    interpolator = i;
    models[i] = *adapted;
  }
  const auto starts_part = [&](std::size_t i) {
    bool takes_several = i == interpolator || i - 1 == interpolator;
    for_model(i, [&] {
      takes_several =
          takes_several ||
          detect_signature(models[i], with_metadata({}, models[i].info()), device).frame_count() > 1;
    });
    return takes_several;
  };

  std::vector<ChainPart> parts;
  if (interpolator == 0) parts.push_back(conversion_part());
  for (std::size_t begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && !starts_part(end)) ++end;
    const bool is_interpolator = begin == interpolator;
    parts.push_back({is_interpolator ? ChainPart::Role::Interpolator : ChainPart::Role::Filter, models[begin],
                     options_for_part(options, begin, end, end == count && !is_interpolator), begin});
  }
  if (interpolator == count - 1) {
    options.then.push_back(identity_model());
    parts.push_back(conversion_part(options_for_part(options, count, count + 1, /*ends_chain=*/true)));
  }
  // A later part never sees the frame as it was decoded, so the worker draws that half of a comparison.
  if (parts.size() > 1) parts.back().options.compare = false;
  return parts;
}

}  // namespace impasto::video
