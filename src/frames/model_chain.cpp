#include "frames/model_chain.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/internals.h"

namespace impasto {

Size requested_size(const FrameOptions& options, Size frame, Size natural) {
  constexpr std::int64_t kMaxSide = 1 << 20;
  if (options.scale && options.size) fail("a result has a scale or a size, and not both");
  if (options.scale) {
    const double scale = *options.scale;
    if (!(scale > 0 && scale * static_cast<double>(std::max(frame.width, frame.height)) <= kMaxSide))
      fail("cannot scale by {}: a result's sides are from 1 to {} pixels", scale, kMaxSide);
    return SizeRule{.scale_x = scale, .scale_y = scale}.scaled(frame);
  }
  if (!options.size) return natural;
  const Size size =
      completed_size(*options.size, static_cast<double>(natural.width) / static_cast<double>(natural.height));
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxSide)
    fail("a result cannot be {}x{}: its sides are from 1 to {} pixels", size.width, size.height, kMaxSide);
  return size;
}

Layout layout_for_both(const PixelFormat& frame, const PixelFormat& result) {
  const bool keeps_alpha = has_alpha(frame) || has_alpha(result);
  if (is_yuv(result)) return keeps_alpha ? Layout::Yuva : result.layout;
  if (colours_of(result) >= colours_of(frame) && has_alpha(result) == keeps_alpha) return result.layout;
  if (!has_alpha(result) && colours_of(frame) >= colours_of(result)) return frame.layout;
  return Layout::Rgba;
}

ModelChain::ModelChain(Model first, FrameOptions options, const Device& device)
    : options_(std::move(options)) {
  check_adjustments(options_.saturation, options_.hue, options_.contrast);
  const std::size_t count = options_.then.size() + 1;
  models_.emplace_back(std::move(first), options_for_part(options_, 0, 1, count == 1), device);
  for (std::size_t i = 1; i < count; ++i) {
    for_model(i, [&] {
      models_.emplace_back(options_.then[i - 1], options_for_part(options_, i, i + 1, i + 1 == count),
                           device);
    });
    if (const int frames = models_.back().signature().frame_count(); frames > 1)
      fail("model {} of the chain takes {} frames at once, which needs a video, or the first place", i + 1,
           frames);
  }
}

bool ModelChain::has_state() const { return std::ranges::any_of(models_, &FrameModel::has_state); }

Texture ModelChain::result_for(const Texture& frame, bool sees_frame) {
  Texture result = frame;
  for (FrameModel& model : models_) result = model.result_for(result, std::exchange(sees_frame, true));
  result.size = requested_size(options_, frame.upright_size(), result.upright_size());
  if (options_.compare) {
    result.size.width *= 2;
    result.format = with_layout(result.format, layout_for_both(frame.format, result.format));
  }
  result.size = result.upright_size();  // This turns the upright size into the stored one.
  return result;
}

std::vector<FrameFormats> ModelChain::link_formats(const FrameFormats& formats, bool sees_frame) {
  std::vector<FrameFormats> links;
  Texture picture{formats.frame.pixels, formats.frame.upright_size()};
  for (FrameModel& model : models_) {
    const TextureFormat input = format_of(picture);
    if (&model != &models_.back()) picture = model.result_for(picture, std::exchange(sees_frame, true));
    links.push_back({input, format_of(picture)});
  }
  TextureFormat& result = links.back().result = {formats.result.pixels, formats.result.upright_size()};
  if (options_.compare) {
    if (result.size.width < 2) fail("a comparison is at least 2 pixels wide");
    result.size.width /= 2;
  }
  return links;
}

std::vector<ModelUse> ModelChain::uses(const FrameFormats& formats, std::span<const FitStrategy> strategies,
                                       bool sees_frame) {
  std::vector<ModelUse> all;
  for (const auto& [input, output] : link_formats(formats, sees_frame)) {
    const std::size_t index = all.size();
    const FrameModel& model = models_[index];
    const ModelSignature& signature = model.signature();
    const bool passes_alpha = has_alpha(input.pixels) && has_alpha(output.pixels) &&
                              signature.gives_picture() && !signature.gives_alpha();
    all.push_back({Internals::state(model.model()).graph, signature, model.options(), strategies[index],
                   index == 0 ? "" : fmt::format("impasto.then.{}/", index), passes_alpha,
                   passes_alpha && (index > 0 || sees_frame)});
  }
  return all;
}

FrameOptions options_for_part(const FrameOptions& options, std::size_t first, std::size_t last,
                              bool ends_chain) {
  FrameOptions part = first == 0 ? options : FrameOptions{.wrap = options.wrap, .steady = options.steady};
  const std::span later = std::span(options.then).subspan(first, last - 1 - first);
  part.then.assign(later.begin(), later.end());
  const FrameOptions plain;
  const FrameOptions& end = ends_chain ? options : plain;
  part.scale = end.scale;
  part.size = end.size;
  part.compare = end.compare;
  part.mask_as_alpha = end.mask_as_alpha;
  part.saturation = end.saturation;
  part.hue = end.hue;
  part.contrast = end.contrast;
  part.lut = end.lut;
  return part;
}

Size completed_size(Size size, double aspect, std::int64_t step) {
  const auto rounded = [&](double side) {
    return step * std::max<std::int64_t>(std::llround(std::min(side, 1e12) / static_cast<double>(step)), 1);
  };
  if (size.width == 0) return {rounded(static_cast<double>(size.height) * aspect), size.height};
  if (size.height == 0) return {size.width, rounded(static_cast<double>(size.width) / aspect)};
  return size;
}

bool is_distorted(Size size, double aspect) {
  constexpr double kTolerance = 0.03;
  const auto width = static_cast<double>(size.width);
  return std::abs(static_cast<double>(size.height) * aspect - width) > kTolerance * width + aspect;
}

Note about_model(std::size_t index, const Note& note) {
  return index == 0 ? note : Note{fmt::format("model {} of the chain: {}", index + 1, note.text)};
}

}  // namespace impasto
