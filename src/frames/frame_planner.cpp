#include "frames/frame_planner.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/derived_model.h"
#include "frames/image/pixels.h"
#include "frames/notes.h"

namespace impasto {
namespace {

bool needs_fp32(const PixelFormat& format) {
  return holds_floats(format) ? format.type == DataType::Float32 : bits_of(format) > 10;
}

/// Creates the model that runs a frame's program. It shares packed weights with the user's model, `inner`.
Model executable_model(const Model& inner, FrameProgram& program) {
  Model model = derived_model(inner, program.graph);
  Internals::state(model).blended = program.tiling;
  if (program.blend_weights.empty()) return model;
  for (const auto& [name, tensor] : program.blend_weights) program.graph.constants[name] = tensor;
  Internals::state(model).second_model = derived_model(inner, std::move(program.graph));
  return model;
}

/// Light that is premultiplied can shine where alpha is 0, as fire does, and dividing by alpha would lose it.
/// The models therefore see such colours as they are, wherever nothing else depends on alpha.
bool stays_premultiplied(const FrameFormats& formats, std::span<const ModelUse> uses, bool grades) {
  return formats.frame.pixels.premultiplied && formats.result.pixels.premultiplied && !grades &&
         std::ranges::all_of(uses, &ModelUse::passes_alpha);
}

}  // namespace

FramePlanner::FramePlanner(Model model, Queue queue, FrameOptions options, const SessionOptions& session,
                           std::shared_ptr<EffectStages> effects)
    : effects_(std::move(effects)),
      chain_(std::move(model), std::move(options), queue.device()),
      precision_(session.precision),
      executor_(this->model().model(), std::move(queue), session) {}

std::vector<Size> FramePlanner::seen_sizes(const FrameFormats& formats) {
  std::vector<Size> sizes;
  for (const FrameFormats& link : chain_.link_formats(formats, sees_frame()))
    sizes.push_back(link.frame.upright_size());
  if (effects_) sizes[0] = effects_->seen_size(model().signature(), sizes[0]);
  return sizes;
}

std::vector<FitStrategy> FramePlanner::select_strategies(const FrameFormats& formats) {
  std::vector<FitStrategy> strategies;
  for (const Size size : seen_sizes(formats))
    strategies.push_back(chain_.models()[strategies.size()].fit_selector().select(size));
  return strategies;
}

bool FramePlanner::shrink(const FrameFormats& formats, std::vector<FitStrategy>& strategies,
                          double fraction) {
  std::deque<FrameModel>& models = chain_.models();
  // The other models of a chain have exact tiles, so the cause is the one without, or else the last.
  const auto cause = std::find_if(models.begin(), models.end() - 1,
                                  [](FrameModel& each) { return each.fit_selector().is_global(); });
  const std::size_t index = cause - models.begin();
  const std::optional<FitStrategy> smaller =
      cause->fit_selector().select_smaller(seen_sizes(formats)[index], strategies[index], fraction);
  if (smaller) strategies[index] = *smaller;
  return smaller.has_value();
}

Stages FramePlanner::list_stages(std::span<const ModelUse> uses, const FrameFormats& formats) {
  const FrameOptions& options = chain_.options();
  const PixelFormat& result = formats.result.pixels;
  const std::vector<FrameFormats> links = chain_.link_formats(formats, sees_frame());
  const ModelUse& last = uses.back();
  const bool only_resizes = last.signature.output_kind == OutputKind::Colour &&
                            !last.signature.gives_alpha() && !last.passes_alpha &&
                            !has_grading(options, live_) && !options.compare &&
                            last.is_linear() == result.linear && supports_shade(result);
  Stages stages{decode_stage(uses[0].signature.frame_count())};
  const auto add = [&](const Stages& more) { stages.insert(stages.end(), more.begin(), more.end()); };
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const ModelUse& use = uses[i];
    const bool has_effects = effects_ && i == 0;
    if (i > 0 && !holds_floats(formats.frame.pixels)) add({clamp_stage()});
    add({transfer_stage(use.is_linear()), source_stage(use)});
    if (has_effects) add(effects_->before_model(use.signature, seen_sizes(formats)[0]));
    add({model_stage(use)});
    if (has_effects) add(effects_->after_model());
    add({compose_stage(use, links[i].result.upright_size(), &use == &last && only_resizes)});
  }
  add({transfer_stage(result.linear), grade_stage(options)});
  if (options.compare) add({compare_stage()});
  add({encode_stage()});
  return stages;
}

Diagnostics FramePlanner::diagnostics_for(std::span<const ModelUse> uses, const FrameFormats& formats,
                                          std::vector<Statistic> statistics) {
  const std::vector<FrameFormats> links = chain_.link_formats(formats, sees_frame());
  std::vector<Note> notes;
  std::vector<ResultCheck> checks;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const ModelUse& use = uses[i];
    for (const Note& note :
         explain(chain_.models()[i].model().info(), use.signature, use.options, links[i], use.strategy))
      notes.push_back(about_model(i, note));
    checks.emplace_back(use.signature, use.options, formats.frame.pixels,
                        effects_ && effects_->has_feedback());
  }
  if (const Size seen = seen_sizes(formats)[0]; seen != formats.frame.upright_size())
    notes.push_back(
        {fmt::format("the model sees the picture at {}x{}", seen.width, seen.height), "seen_size"});
  const Size size = formats.frame.upright_size();
  if (chain_.options().size && is_distorted(links.back().result.size, static_cast<double>(size.width) /
                                                                          static_cast<double>(size.height)))
    notes.push_back({std::string(kDistortedNote)});
  return {std::move(checks), std::move(statistics), std::move(notes)};
}

/// Builds a new graph and sets it on the executor. Returns the graph's initial states.
Arguments FramePlanner::build(const FrameFormats& formats, std::vector<FitStrategy> strategies) {
  std::vector<ModelUse> uses = chain_.uses(formats, strategies, sees_frame());
  FrameFormats as_seen = formats;
  if (stays_premultiplied(formats, uses, has_grading(chain_.options(), live_))) {
    as_seen.frame.pixels.premultiplied = as_seen.result.pixels.premultiplied = false;
    for (ModelUse& use : uses) use.bleeds_colours = false;
  }
  FrameProgram program = build_frame_program(list_stages(uses, formats), as_seen, live_);
  executor_.set_model(executable_model(model().model(), program));
  executor_.set_precision(precision_ == Precision::Auto && needs_fp32(formats.frame.pixels) ? Precision::Fp32
                                                                                            : precision_);
  Diagnostics diagnostics = diagnostics_for(uses, formats, std::move(program.statistics));
  if (current_ && current_->formats == formats) diagnostics.inherit(current_->diagnostics);
  current_ = {formats, std::move(strategies), std::move(program.other_inputs), std::move(diagnostics)};
  return std::move(program.initial_states);
}

const PlanInfo& FramePlanner::prepare(const FrameFormats& formats, Arguments& inputs) {
  if (!current_ || current_->formats != formats) {
    state_ = TemporalState(build(formats, select_strategies(formats)));
  } else if (current_->is_outdated) {
    build(formats, current_->strategies);  // The new graph has the same states, so their values are kept.
  }
  // If the model does not fit in memory, retry with ever smaller blended tiles or resized inputs.
  std::exception_ptr first_error;
  for (const std::size_t planes = inputs.size();; inputs.resize(planes)) {
    inputs.insert(inputs.end(), current_->other_inputs.begin(), current_->other_inputs.end());
    inputs.insert(inputs.end(), state_.current().begin(), state_.current().end());
    try {
      const PlanInfo& network = executor_.prepare(inputs);
      describe(network);
      return network;
    } catch (const DoesNotFit& error) {
      if (!first_error) first_error = std::current_exception();
      std::vector<FitStrategy> smaller = current_->strategies;
      if (!shrink(formats, smaller,
                  static_cast<double>(error.available_bytes) / static_cast<double>(error.needed_bytes))) {
        current_.reset();
        std::rethrow_exception(first_error);
      }
      state_ = TemporalState(build(formats, std::move(smaller)));
    }
  }
}

void FramePlanner::describe(const PlanInfo& network) {
  if (std::exchange(described_plan_, executor_.plan_count()) == executor_.plan_count()) return;
  plan_ = {network.outputs.front(), current_->diagnostics.notes(network), network};
}

const FramePlan& FramePlanner::plan() {
  if (current_ && current_->diagnostics.update()) plan_.notes = current_->diagnostics.notes(plan_.network);
  return plan_;
}

void FramePlanner::change(const std::vector<ParameterChange>& changes) {
  const auto fits_graph = [&](const ParameterChange& change) {
    const auto live = live_.find(change.key);
    return !change.changes_graph && live != live_.end() && live->second.type() == change.value.type() &&
           live->second.shape() == change.value.shape();
  };
  if (state_.is_pinned() && !std::ranges::all_of(changes, fits_graph))
    fail(
        "this change needs a new plan, which a launched frame would not follow; make it once before the "
        "first launch");
  for (const ParameterChange& change : changes) {
    if (fits_graph(change)) {
      executor_.queue().write(live_.at(change.key), change.value);
      continue;
    }
    live_.insert_or_assign(change.key, executor_.queue().upload(change.value));
    if (current_) current_->is_outdated = true;
  }
}

}  // namespace impasto
