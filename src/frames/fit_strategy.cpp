#include "frames/fit_strategy.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "frames/detection/behaviour.h"

namespace impasto {
namespace {

using Cause = FitStrategy::Cause;

double area_of(Size size) { return static_cast<double>(size.width) * static_cast<double>(size.height); }

/// Returns the alignment of tile origins: the size multiple or, for a fixed-size model, the smallest step
/// that is a whole number of output pixels.
std::int64_t alignment_of(const SizeRule& size_rule, Size tile) {
  if (size_rule.multiple > 0) return size_rule.multiple;
  const auto is_integer = [](double number) { return std::abs(number - std::round(number)) < 1e-6; };
  std::int64_t step = 1;
  while (step < std::min(tile.width, tile.height) &&
         !(is_integer(static_cast<double>(step) * size_rule.scale_x) &&
           is_integer(static_cast<double>(step) * size_rule.scale_y)))
    ++step;
  return step;
}

}  // namespace

InputFit FitSelector::padded(Size picture, std::int64_t border) const {
  return fit_picture(size_probe(context_.model, context_.signature), context_.signature.size_rule, picture,
                     border);
}

const ReceptiveField& FitSelector::field() {
  if (!field_) field_ = receptive_field(context_.model, context_.signature);
  return *field_;
}

std::int64_t FitSelector::wrap_border() {
  // This is the circular padding for a model whose receptive field is the whole image.
  constexpr std::int64_t kMaxBorder = 256;
  if (!context_.options.wrap) return 0;
  const SizeRule& size_rule = context_.signature.size_rule;
  if (field().side > 0) return field().side / 2 + std::max<std::int64_t>(size_rule.multiple, 1);
  return size_rule.multiple > 0 ? kMaxBorder : size_rule.base_size.width / 2;
}

bool FitSelector::prefers_tiles() {
  const bool has_state = !context_.signature.states.empty();
  if (requested_fit() == Fitting::Tile && has_state)
    fail("a model that remembers earlier frames cannot run in blended tiles");
  if (requested_fit() != Fitting::Auto || has_state) return requested_fit() == Fitting::Tile;
  if (!works_in_tiles_) works_in_tiles_ = detection::works_in_tiles(context_, field());
  return *works_in_tiles_;
}

/// Returns whether to resize frames to the declared size. A segmentation model has learnt the scale of
/// objects at that size, even if its layers accept others.
bool FitSelector::prefers_declared_size() {
  const ModelSignature& signature = context_.signature;
  if (signature.input.size.width <= 0 || signature.input.size.height <= 0) return false;
  if (requested_fit() != Fitting::Auto || signature.restores_picture() || context_.options.wrap)
    return requested_fit() == Fitting::Resize;
  return field().side == 0 ||
         2 * field().side >= std::min(signature.input.size.width, signature.input.size.height);
}

/// Returns the overlap for tiles with this side. Its pixels are computed twice, so it is no wider than
/// necessary.
std::int64_t FitSelector::overlap_for(std::int64_t side) {
  constexpr std::int64_t kMaxOverlap = 48;
  constexpr std::int64_t kMaxGlobalOverlap = 256;
  // A model with global context shifts the tone of each tile differently, which only a long blend ramp hides.
  const bool has_global_context =
      context_.signature.size_rule.scale_x <= 1 && (field().side == 0 || field().has_statistics);
  if (has_global_context) return std::min(side / 2, kMaxGlobalOverlap);
  // With an overlap of twice the receptive field, the pixels that a tile's padding affects have no weight in
  // the blend.
  return std::min({side / 4, kMaxOverlap, field().side > 0 ? 2 * field().side : side});
}

FitStrategy FitSelector::in_tiles(Size picture, Size tile, Cause cause) {
  const SizeRule& size_rule = context_.signature.size_rule;
  const std::int64_t alignment = alignment_of(size_rule, tile);
  const std::int64_t pad_before = size_rule.margin + round_up(wrap_border(), alignment);
  const auto covered = [&](std::int64_t side, std::int64_t tile_side) {
    return tile_side + round_up(std::max<std::int64_t>(side + 2 * pad_before - tile_side, 0), alignment);
  };
  const InputFit fit{.size = {covered(picture.width, tile.width), covered(picture.height, tile.height)},
                     .pad_before = pad_before};
  if (fit.size == tile) return {fit};
  const std::int64_t shorter = std::min(tile.width, tile.height) - 2 * size_rule.margin;
  return {fit, tile, std::max<std::int64_t>(std::min(overlap_for(shorter), shorter - alignment), 0),
          alignment, cause};
}

FitStrategy FitSelector::resized(Size picture, Size size, Cause cause) const {
  if (context_.options.wrap)
    fail("cannot wrap: the picture is resized to {}x{}, which leaves no room for a border", size.width,
         size.height);
  return {.fit = {.size = size, .resized = picture != size}, .cause = picture != size ? cause : Cause::None};
}

FitStrategy FitSelector::select(Size picture) {
  const ModelSignature& signature = context_.signature;
  const Size base_size = signature.size_rule.base_size;
  if (signature.size_rule.multiple == 0 && picture == base_size && signature.size_rule.margin == 0 &&
      !context_.options.wrap)
    return {{base_size}};
  if (signature.size_rule.multiple > 0) {
    if (picture != base_size && signature.input.size == base_size && prefers_declared_size())
      return resized(picture, base_size, Cause::DeclaredSize);
    const InputFit fit = padded(picture, wrap_border());
    if (!fit.resized) return {fit};
  }
  return prefers_tiles() ? in_tiles(picture, base_size, Cause::FixedSize)
                         : resized(picture, base_size, Cause::FixedSize);
}

std::optional<FitStrategy> FitSelector::select_smaller(Size picture, const FitStrategy& last,
                                                       double fraction) {
  constexpr double kMinSide = 32;
  constexpr double kReserve = 0.8;
  const ModelSignature& signature = context_.signature;
  const bool tiles =
      requested_fit() == Fitting::Auto ? signature.restores_picture() : requested_fit() == Fitting::Tile;
  if (signature.size_rule.multiple == 0 || (tiles && !signature.states.empty())) return std::nullopt;

  // The memory of global attention is quadratic in the number of pixels, so the first retry shrinks the area
  // only by the square root of `fraction`.
  const double last_area = area_of(last.model_size());
  double area = last_area * kReserve * (last.cause == Cause::Memory ? fraction : std::sqrt(fraction));
  for (; area >= kMinSide * kMinSide / 2; area /= 2) {
    const double shorter = static_cast<double>(std::min(picture.width, picture.height));
    const double aspect = area_of(picture) / (shorter * shorter);
    const double side = std::min(shorter, std::sqrt(tiles ? area : area / aspect));
    Size size{std::llround(area / side), std::max<std::int64_t>(std::llround(side), 1)};
    if (picture.height > picture.width) std::swap(size.width, size.height);
    const InputFit fit =
        padded({std::min(size.width, picture.width), std::min(size.height, picture.height)}, 0);
    if (fit.resized || area_of(fit.size) >= last_area) continue;
    return tiles ? in_tiles(picture, fit.size, Cause::Memory) : resized(picture, fit.size, Cause::Memory);
  }
  return std::nullopt;
}

}  // namespace impasto
