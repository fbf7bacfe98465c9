#include "base/fail.h"

#include <utility>
#include "options/table.h"

namespace impasto {
namespace {

Model checked_model(const Model& model, const Options& options) {
  options.check();
  return options.styled(model);
}

EffectOptions with_live_style(const Options& options) {
  EffectOptions effects = options.effects;
  effects.styles |= !options.styles.empty();
  return effects;
}

}  // namespace

Filter::Filter(const Model& model, const Queue& queue, Options options)
    : Effect(checked_model(model, options), queue, with_live_style(options), options.frames, options.session),
      options_(std::move(options)) {
  if (options_.is_given("steady") && options_.frames.steady && !gives_depth())
    fail("{} has no effect, since the model gives no depth map", options_.spelt("steady"));
}

void Filter::change(const NamedOptions& changes) {
  // The effect keeps the inputs and channels, so that those here are only the ones that change.
  Options changed = options_;
  changed.frames.extra_inputs.clear();
  changed.frames.channels.clear();
  std::set<const OptionRow*> rows;
  for (const auto& [name, value] : changes) {
    const OptionRow& row = **rows.insert(&find_row(name)).first;
    if (row.update == nullptr) fail("{} cannot change once a filter is made", options_.spelt(name));
    const std::string_view effect = row.flag != nullptr ? row.info.name : row.info.needs;
    if (!effect.empty() && !options_.is_on(effect))
      fail("{} has no effect, since the filter was made without {}", options_.spelt(name),
           options_.spelt(effect));
    changed.set(name, value);
  }
  // Nothing has changed so far. In the table's order, the inputs that the model may still refuse come first.
  // Rows that share a function are next to each other, and it is called once.
  decltype(OptionRow::update) last = nullptr;
  for (const OptionRow* row : rows) {
    if (std::exchange(last, row->update) != row->update) row->update(*this, changed);
  }
  changed.frames.extra_inputs.merge(options_.frames.extra_inputs);
  changed.frames.channels.merge(options_.frames.channels);
  if (changed.styles.size() > 1) changed.styles = {changed.styles.back()};
  options_ = std::move(changed);
}

}  // namespace impasto
