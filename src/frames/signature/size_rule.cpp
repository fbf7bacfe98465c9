#include "frames/signature/size_rule.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr std::int64_t kMaxMultiple = 1024;

double ratio(std::int64_t a, std::int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

Size grown(Size size, std::int64_t by) { return {size.width + by, size.height + by}; }

/// Returns whether the graph accepts `size`, and its output size is exactly what the rule predicts.
bool holds_at(const SizeProbe& probe, const SizeRule& size_rule, Size size) {
  const auto agrees = [&](std::int64_t side, double scale, std::int64_t result) {
    return std::abs(static_cast<double>(side - 2 * size_rule.margin) * scale - static_cast<double>(result)) <
           1e-6;
  };
  const std::optional<Size> result = probe(size);
  return result && agrees(size.width, size_rule.scale_x, result->width) &&
         agrees(size.height, size_rule.scale_y, result->height);
}

/// Returns the rule that is consistent with `base_size` and a much `larger` size, if there is one. A small
/// step would not do, since a graph whose global pooling is written with a fixed window accepts that too.
std::optional<SizeRule> rule_between(const SizeProbe& probe, Size base_size, Size larger) {
  const std::optional<Size> low = probe(base_size);
  const std::optional<Size> high = low ? probe(larger) : std::nullopt;
  if (!high || high->width <= low->width || high->height <= low->height) return {};

  SizeRule size_rule{.base_size = base_size,
                     .scale_x = ratio(high->width - low->width, larger.width - base_size.width),
                     .scale_y = ratio(high->height - low->height, larger.height - base_size.height)};
  size_rule.margin =
      (base_size.width - std::llround(static_cast<double>(low->width) / size_rule.scale_x)) / 2;
  if (size_rule.margin < 0 || !holds_at(probe, size_rule, base_size)) return {};

  const std::int64_t period = std::gcd(larger.width - base_size.width, larger.height - base_size.height);
  for (size_rule.multiple = 1; size_rule.multiple <= std::min(period, kMaxMultiple); ++size_rule.multiple) {
    if (period % size_rule.multiple == 0 && holds_at(probe, size_rule, grown(base_size, size_rule.multiple)))
      return size_rule;
  }
  return {};
}

/// Returns whether the graph upscales or downscales by an integer factor, as nearly all do.
bool has_integer_scale(const SizeRule& size_rule) {
  const auto is_integer = [](double scale) {
    const double factor = std::max(scale, 1 / scale);
    return std::abs(factor - std::round(factor)) < 1e-9;
  };
  return is_integer(size_rule.scale_x) && is_integer(size_rule.scale_y);
}

/// Caches the results of a probe, since each call lowers the whole graph.
SizeProbe memoized(const SizeProbe& probe) {
  using Cache = std::map<std::pair<std::int64_t, std::int64_t>, std::optional<Size>>;
  return [&probe, cache = Cache()](Size size) mutable {
    const std::pair key(size.width, size.height);
    const auto found = cache.find(key);
    return found != cache.end() ? found->second : cache.emplace(key, probe(size)).first->second;
  };
}

}  // namespace

Size SizeRule::scaled(Size picture) const {
  const auto side = [](std::int64_t extent, double scale) {
    return std::max<std::int64_t>(1, std::llround(static_cast<double>(extent) * scale));
  };
  return {side(picture.width, scale_x), side(picture.height, scale_y)};
}

SizeRule find_size_rule(const SizeProbe& probe, Size known) {
  const SizeProbe cached_probe = memoized(probe);
  std::optional<SizeRule> best;
  bool lacked_resources = false;
  // A fractional scale may be only the graph's rounding, as from 256 to 252, so it does not end the search.
  const auto try_sizes = [&](Size base_size, Size larger) {
    try {
      const std::optional<SizeRule> rule = rule_between(cached_probe, base_size, larger);
      if (rule && (!best || has_integer_scale(*rule))) best = rule;
    } catch (const ResourceError&) {
      lacked_resources = true;
    }
    return best && has_integer_scale(*best);
  };
  // Doubling works for sides that are multiples of any number, and adding works for sides such as 32 k + 1.
  if (try_sizes(known, {2 * known.width, 2 * known.height}) || try_sizes(known, grown(known, kTrialSides[0])))
    return *best;
  const bool is_inconclusive = lacked_resources;
  // The known size may be one that the graph rounds.
  for (const std::int64_t side : kTrialSides) {
    if (try_sizes({side, side}, {2 * side, 2 * side})) return *best;
  }
  for (std::int64_t side = kTrialSides[0] / 2; is_inconclusive && side >= kMinTrialSide; side /= 2) {
    if (try_sizes({side, side}, {2 * side, 2 * side})) return *best;
  }
  if (best) return *best;
  // If the probes were inconclusive, a multiple of 1 makes `fit_picture` probe again at the size of each
  // image.
  const Size result = cached_probe(known).value();
  return {.base_size = known,
          .multiple = is_inconclusive ? 1 : 0,
          .scale_x = ratio(result.width, known.width),
          .scale_y = ratio(result.height, known.height)};
}

InputFit fit_picture(const SizeProbe& probe, const SizeRule& size_rule, Size picture, std::int64_t border) {
  // The larger steps are for images that are too small for the graph's deepest downsampling or widest
  // reflection padding.
  for (std::int64_t step = size_rule.multiple; step > 0 && step <= kMaxMultiple; step *= 2) {
    const std::int64_t pad_before = size_rule.margin + round_up(border, size_rule.multiple);
    const Size min_size = grown(picture, 2 * pad_before);
    const Size size = {min_size.width + modulo(size_rule.base_size.width - min_size.width, step),
                       min_size.height + modulo(size_rule.base_size.height - min_size.height, step)};
    if (holds_at(probe, size_rule, size)) return {.size = size, .pad_before = pad_before};
  }
  return {.size = size_rule.base_size, .resized = picture != size_rule.base_size};
}

}  // namespace impasto
