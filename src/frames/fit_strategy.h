// Chooses how a frame is fitted to a model: padded, resized, or split into blended tiles.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto {

struct FitStrategy {
  enum class Cause : std::uint8_t { None, FixedSize, DeclaredSize, Memory };

  /// Returns the input size at which the model runs.
  Size model_size() const { return tile.value_or(fit.size); }

  InputFit fit;
  std::optional<Size> tile;  ///< The tile size, if the padded frame runs in blended tiles.
  std::int64_t overlap = 0;  ///< `overlap` and `alignment` are those of `BlendedTiling`.
  std::int64_t alignment = 1;
  Cause cause = Cause::None;  ///< The reason why the frame is resized or tiled.
};

/// Selects the `FitStrategy` for each frame size. It caches what it measures of the model, which holds for
/// all sizes.
class FitSelector {
 public:
  /// `context` must outlive the selector.
  explicit FitSelector(const detection::TrialContext& context) : context_(context) {}

  FitStrategy select(Size picture);
  /// Returns whether each pixel of the result depends on the whole frame, which rules out exact tiles.
  bool is_global() { return field().side == 0; }
  /// Returns a strategy in which the model needs at most about `fraction` of the memory that it needs in
  /// `last`, or nothing if there is none.
  std::optional<FitStrategy> select_smaller(Size picture, const FitStrategy& last, double fraction);

 private:
  Fitting requested_fit() const { return context_.options.fit.value_or(Fitting::Auto); }
  InputFit padded(Size picture, std::int64_t border) const;
  const ReceptiveField& field();
  std::int64_t wrap_border();
  std::int64_t overlap_for(std::int64_t side);
  bool prefers_tiles();
  bool prefers_declared_size();
  FitStrategy in_tiles(Size picture, Size tile, FitStrategy::Cause cause);
  FitStrategy resized(Size picture, Size size, FitStrategy::Cause cause) const;

  const detection::TrialContext& context_;
  std::optional<ReceptiveField> field_;
  std::optional<bool> works_in_tiles_;
};

}  // namespace impasto
