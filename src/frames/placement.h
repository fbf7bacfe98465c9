// Chooses how a picture reaches a model: whole, resized, or in blended tiles.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto {

struct Placement {
  enum class Cause : std::uint8_t { None, FixedSize, DeclaredSize, Memory };

  /// The size at which the model runs.
  Size model_size() const { return tile.value_or(fit.size); }

  Fit fit;
  std::optional<Size> tile;  ///< If set, the fitted picture runs in blended tiles of this size.
  std::int64_t overlap = 0;  ///< See `BlendedTiling`.
  std::int64_t alignment = 1;
  Cause cause = Cause::None;  ///< Why the picture is resized or tiled.
};

/// What it learns of the model serves all pictures.
class Placer {
 public:
  /// The subject must outlive it.
  explicit Placer(const detection::TrialContext& context) : context_(context) {}

  Placement place(Size picture);
  /// Gives a placement whose model needs at most about this share of the memory of `last`, if there is one.
  std::optional<Placement> place_smaller(Size picture, const Placement& last, double share);

 private:
  Fitting wish() const { return context_.options.fit.value_or(Fitting::Auto); }
  Fit padded(Size picture, std::int64_t border) const;
  const ReceptiveField& field();
  std::int64_t wrap_border();
  std::int64_t overlap_for(std::int64_t side);
  bool prefers_tiles();
  bool prefers_declared_size();
  Placement in_tiles(Size picture, Size tile, Placement::Cause cause);
  Placement resized(Size picture, Size size, Placement::Cause cause) const;

  const detection::TrialContext& context_;
  std::optional<ReceptiveField> field_;
  std::optional<bool> works_in_tiles_;
};

}  // namespace impasto
