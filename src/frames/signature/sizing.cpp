#include "frames/signature/sizing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr std::int64_t kLargestMultiple = 1024;

double ratio(std::int64_t a, std::int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

Size grown(Size size, std::int64_t by) { return {size.width + by, size.height + by}; }

/// Whether the graph takes `size`, and its result there is exactly what `sizing` predicts.
bool holds_at(const SizeProbe& probe, const Sizing& sizing, Size size) {
  const auto agrees = [&](std::int64_t side, double scale, std::int64_t result) {
    return std::abs(static_cast<double>(side - 2 * sizing.margin) * scale - static_cast<double>(result)) <
           1e-6;
  };
  const std::optional<Size> result = probe(size);
  return result && agrees(size.width, sizing.scale_x, result->width) &&
         agrees(size.height, sizing.scale_y, result->height);
}

/// The rule that leads from `anchor` to a much `larger` size, if there is one. A small step would not do:
/// a graph whose global pooling is written with a fixed window takes that too.
std::optional<Sizing> rule_between(const SizeProbe& probe, Size anchor, Size larger) {
  const std::optional<Size> low = probe(anchor);
  const std::optional<Size> high = low ? probe(larger) : std::nullopt;
  if (!high || high->width <= low->width || high->height <= low->height) return {};

  Sizing sizing{.anchor = anchor,
                .scale_x = ratio(high->width - low->width, larger.width - anchor.width),
                .scale_y = ratio(high->height - low->height, larger.height - anchor.height)};
  sizing.margin = (anchor.width - std::llround(static_cast<double>(low->width) / sizing.scale_x)) / 2;
  if (sizing.margin < 0 || !holds_at(probe, sizing, anchor)) return {};

  const std::int64_t period = std::gcd(larger.width - anchor.width, larger.height - anchor.height);
  for (sizing.multiple = 1; sizing.multiple <= std::min(period, kLargestMultiple); ++sizing.multiple) {
    if (period % sizing.multiple == 0 && holds_at(probe, sizing, grown(anchor, sizing.multiple)))
      return sizing;
  }
  return {};
}

/// Whether the graph enlarges or reduces by a whole factor, as nearly all do.
bool has_whole_factor(const Sizing& sizing) {
  const auto is_whole = [](double scale) {
    const double factor = std::max(scale, 1 / scale);
    return std::abs(factor - std::round(factor)) < 1e-9;
  };
  return is_whole(sizing.scale_x) && is_whole(sizing.scale_y);
}

/// Asks about each size once, since each question lowers the whole graph.
SizeProbe memoized(const SizeProbe& probe) {
  using Answers = std::map<std::pair<std::int64_t, std::int64_t>, std::optional<Size>>;
  return [&probe, answers = Answers()](Size size) mutable {
    const std::pair key(size.width, size.height);
    const auto found = answers.find(key);
    return found != answers.end() ? found->second : answers.emplace(key, probe(size)).first->second;
  };
}

}  // namespace

Size Sizing::scaled(Size picture) const {
  const auto side = [](std::int64_t extent, double scale) {
    return std::max<std::int64_t>(1, std::llround(static_cast<double>(extent) * scale));
  };
  return {side(picture.width, scale_x), side(picture.height, scale_y)};
}

Sizing find_sizing(const SizeProbe& probe, Size known) {
  const SizeProbe ask = memoized(probe);
  std::optional<Sizing> best;
  bool lacked_resources = false;
  // A fractional scale may only be the graph's rounding, as from 256 to 252, so it does not end the search.
  const auto settles = [&](Size anchor, Size larger) {
    try {
      const std::optional<Sizing> rule = rule_between(ask, anchor, larger);
      if (rule && (!best || has_whole_factor(*rule))) best = rule;
    } catch (const ResourceError&) {
      lacked_resources = true;
    }
    return best && has_whole_factor(*best);
  };
  // Doubling suits sides that are multiples of anything, and adding suits those such as 32 k + 1.
  if (settles(known, {2 * known.width, 2 * known.height}) || settles(known, grown(known, kTrialSides[0])))
    return *best;
  const bool is_open = lacked_resources;
  // The known size may be one that the graph rounds.
  for (const std::int64_t side : kTrialSides) {
    if (settles({side, side}, {2 * side, 2 * side})) return *best;
  }
  for (std::int64_t side = kTrialSides[0] / 2; is_open && side >= kSmallestTrialSide; side /= 2) {
    if (settles({side, side}, {2 * side, 2 * side})) return *best;
  }
  if (best) return *best;
  // Where the question stays open, `fit_picture` asks it again at the size of each picture.
  const Size result = ask(known).value();
  return {.anchor = known,
          .multiple = is_open ? 1 : 0,
          .scale_x = ratio(result.width, known.width),
          .scale_y = ratio(result.height, known.height)};
}

Fit fit_picture(const SizeProbe& probe, const Sizing& sizing, Size picture, std::int64_t border) {
  // Coarser steps are for pictures smaller than the graph's deepest level or widest reflection needs.
  for (std::int64_t step = sizing.multiple; step > 0 && step <= kLargestMultiple; step *= 2) {
    const std::int64_t before = sizing.margin + round_up(border, sizing.multiple);
    const Size least = grown(picture, 2 * before);
    const Size size = {least.width + modulo(sizing.anchor.width - least.width, step),
                       least.height + modulo(sizing.anchor.height - least.height, step)};
    if (holds_at(probe, sizing, size)) return {.size = size, .before = before};
  }
  return {.size = sizing.anchor, .resized = picture != sizing.anchor};
}

}  // namespace impasto
