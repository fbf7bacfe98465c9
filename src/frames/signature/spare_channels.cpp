#include "frames/signature/spare_channels.h"

#include <cmath>

#include "base/fail.h"
#include "base/shape.h"
#include "frames/texture.h"

namespace impasto {
namespace {

[[noreturn]] void fail_for_unset_channel(const ModelSignature& signature, const FrameOptions& options,
                                         std::int64_t channel) {
  const ImagePort& input = signature.input;
  const bool could_be_frames = options.channels.empty() && input.channels % signature.colours == 0;
  fail(
      "the input '{0}' has {1} channels, and the picture fills {2}: give the next, which is a noise level, a "
      "mask or a guide, with the option channel (--channel {3}=VALUE){4}",
      input.name, input.channels, channel - 1, channel,
      could_be_frames ? ", or say with stacked_frames (--stacked-frames) that they are further frames" : "");
}

}  // namespace

std::vector<SpareChannels> spare_channels(const ModelSignature& signature, const FrameOptions& options) {
  if (options.channels.empty() && signature.has_optional_channel()) return {};
  std::vector<SpareChannels> spares;
  std::int64_t next = signature.colours + 1;
  for (auto entry = options.channels.begin(); entry != options.channels.end();) {
    const auto& [channel, value] = *entry++;
    if (channel > next) fail_for_unset_channel(signature, options, next);
    if (channel < next) fail("channel {} of the input '{}' is taken already", channel, signature.input.name);
    const std::int64_t room =
        (entry == options.channels.end() ? signature.input.channels + 1 : entry->first) - channel;
    if (const std::optional<Tensor> frame = as_frame(value)) {
      spares.push_back({.first = channel, .count = room >= 3 ? 3 : 1, .picture = frame});
      next += spares.back().count;
      continue;
    }
    if (value.shape().size() > 1 || value.count() == 0 || value.count() > room)
      fail("channel {} takes a picture or up to {} number{}, not a tensor of {}", channel, room,
           room > 1 ? "s" : "", to_string(value.shape()));
    const Tensor numbers = value.converted(DataType::Float64);
    for (const double number : numbers.values<double>()) {
      if (!std::isfinite(number)) fail("channel {} cannot be {}", channel, number);
      spares.push_back({.first = next++, .number = number});
    }
  }
  if (next <= signature.input.channels) fail_for_unset_channel(signature, options, next);
  return spares;
}

}  // namespace impasto
