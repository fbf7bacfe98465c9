#include "frames/placement.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "frames/detection/behaviour.h"

namespace impasto {
namespace {

using Cause = Placement::Cause;

double area_of(Size size) { return static_cast<double>(size.width) * static_cast<double>(size.height); }

/// Gives the least step between tiles that is a whole number of the result's pixels.
std::int64_t alignment_of(const Sizing& sizing, Size tile) {
  if (sizing.multiple > 0) return sizing.multiple;
  const auto is_whole = [](double number) { return std::abs(number - std::round(number)) < 1e-6; };
  std::int64_t step = 1;
  while (step < std::min(tile.width, tile.height) && !(is_whole(static_cast<double>(step) * sizing.scale_x) &&
                                                       is_whole(static_cast<double>(step) * sizing.scale_y)))
    ++step;
  return step;
}

}  // namespace

Fit Placer::padded(Size picture, std::int64_t border) const {
  return fit_picture(size_probe(context_.model, context_.signature), context_.signature.sizing, picture,
                     border);
}

const ReceptiveField& Placer::field() {
  if (!field_) field_ = receptive_field(context_.model, context_.signature);
  return *field_;
}

std::int64_t Placer::wrap_border() {
  // How much of the opposite edge a model sees, if its field is the whole picture.
  constexpr std::int64_t kWidestBorder = 256;
  if (!context_.options.wrap) return 0;
  const Sizing& sizing = context_.signature.sizing;
  if (field().side > 0) return field().side / 2 + std::max<std::int64_t>(sizing.multiple, 1);
  return sizing.multiple > 0 ? kWidestBorder : sizing.anchor.width / 2;
}

bool Placer::prefers_tiles() {
  const bool has_state = !context_.signature.states.empty();
  if (wish() == Fitting::Tile && has_state)
    fail("a model that remembers earlier frames cannot run in blended tiles");
  if (wish() != Fitting::Auto || has_state) return wish() == Fitting::Tile;
  if (!works_in_tiles_) works_in_tiles_ = detection::works_in_tiles(context_, field());
  return *works_in_tiles_;
}

/// A segmenter has learnt how large things are at the size that it declares, even if its layers take others.
bool Placer::prefers_declared_size() {
  const ModelSignature& signature = context_.signature;
  if (signature.input.size.width <= 0 || signature.input.size.height <= 0) return false;
  if (wish() != Fitting::Auto || signature.restores_picture() || context_.options.wrap)
    return wish() == Fitting::Resize;
  return field().side == 0 ||
         2 * field().side >= std::min(signature.input.size.width, signature.input.size.height);
}

/// Each pixel of an overlap is computed twice, so it is no wider than it needs to be.
std::int64_t Placer::overlap_for(std::int64_t side) {
  constexpr std::int64_t kWidestForDetail = 48;
  constexpr std::int64_t kWidestForTone = 256;
  // A filter that looks at a whole tile gives each its own tone, which only a long ramp hides.
  const bool sets_tone =
      context_.signature.sizing.scale_x <= 1 && (field().side == 0 || field().has_statistics);
  if (sets_tone) return std::min(side / 2, kWidestForTone);
  // At twice the field, a tile's padding has no weight in the blend.
  return std::min({side / 4, kWidestForDetail, field().side > 0 ? 2 * field().side : side});
}

Placement Placer::in_tiles(Size picture, Size tile, Cause cause) {
  const Sizing& sizing = context_.signature.sizing;
  const std::int64_t alignment = alignment_of(sizing, tile);
  const std::int64_t before = sizing.margin + round_up(wrap_border(), alignment);
  const auto covered = [&](std::int64_t side, std::int64_t tile_side) {
    return tile_side + round_up(std::max<std::int64_t>(side + 2 * before - tile_side, 0), alignment);
  };
  const Fit fit{.size = {covered(picture.width, tile.width), covered(picture.height, tile.height)},
                .before = before};
  if (fit.size == tile) return {fit};
  const std::int64_t shorter = std::min(tile.width, tile.height) - 2 * sizing.margin;
  return {fit, tile, std::max<std::int64_t>(std::min(overlap_for(shorter), shorter - alignment), 0),
          alignment, cause};
}

Placement Placer::resized(Size picture, Size size, Cause cause) const {
  if (context_.options.wrap)
    fail("cannot wrap: the picture is resized to {}x{}, which leaves no room for a border", size.width,
         size.height);
  return {.fit = {.size = size, .resized = picture != size}, .cause = picture != size ? cause : Cause::None};
}

Placement Placer::place(Size picture) {
  const ModelSignature& signature = context_.signature;
  const Size anchor = signature.sizing.anchor;
  if (signature.sizing.multiple == 0 && picture == anchor && signature.sizing.margin == 0 &&
      !context_.options.wrap)
    return {{anchor}};
  if (signature.sizing.multiple > 0) {
    if (picture != anchor && signature.input.size == anchor && prefers_declared_size())
      return resized(picture, anchor, Cause::DeclaredSize);
    const Fit fit = padded(picture, wrap_border());
    if (!fit.resized) return {fit};
  }
  return prefers_tiles() ? in_tiles(picture, anchor, Cause::FixedSize)
                         : resized(picture, anchor, Cause::FixedSize);
}

std::optional<Placement> Placer::place_smaller(Size picture, const Placement& last, double share) {
  constexpr double kMinSide = 32;
  constexpr double kReserve = 0.8;
  const ModelSignature& signature = context_.signature;
  const bool tiles = wish() == Fitting::Auto ? signature.restores_picture() : wish() == Fitting::Tile;
  if (signature.sizing.multiple == 0 || (tiles && !signature.states.empty())) return std::nullopt;

  // Attention over all pixels needs the square of their number, so the first step aims no lower than that
  // asks.
  const double last_area = area_of(last.model_size());
  double area = last_area * kReserve * (last.cause == Cause::Memory ? share : std::sqrt(share));
  for (; area >= kMinSide * kMinSide / 2; area /= 2) {
    const double shorter = static_cast<double>(std::min(picture.width, picture.height));
    const double aspect = area_of(picture) / (shorter * shorter);
    const double side = std::min(shorter, std::sqrt(tiles ? area : area / aspect));
    Size size{std::llround(area / side), std::max<std::int64_t>(std::llround(side), 1)};
    if (picture.height > picture.width) std::swap(size.width, size.height);
    const Fit fit = padded({std::min(size.width, picture.width), std::min(size.height, picture.height)}, 0);
    if (fit.resized || area_of(fit.size) >= last_area) continue;
    return tiles ? in_tiles(picture, fit.size, Cause::Memory) : resized(picture, fit.size, Cause::Memory);
  }
  return std::nullopt;
}

}  // namespace impasto
