#include "frames/frame_planner.h"

#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/derived_model.h"
#include "frames/image/pixels.h"
#include "frames/notes.h"

namespace impasto {
namespace {

bool needs_fp32(const PixelFormat& format) {
  return is_float(format.type) ? format.type == DataType::Float32 : bits_of(format) > 10;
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

}  // namespace

FramePlanner::FramePlanner(Model model, Queue queue, FrameOptions options, const SessionOptions& session,
                           std::shared_ptr<EffectStages> effects)
    : effects_(std::move(effects)),
      model_(std::move(model), std::move(options), queue.device()),
      precision_(session.precision),
      executor_(model_.model(), std::move(queue), session) {}

Size FramePlanner::seen_size(const FrameFormats& formats) const {
  const Size size = formats.frame.upright_size();
  return effects_ ? effects_->seen_size(model_.signature(), size) : size;
}

ModelUse FramePlanner::model_use(const FrameFormats& formats, const FitStrategy& strategy) const {
  const ModelSignature& signature = model_.signature();
  const bool passes_alpha = has_alpha(formats.frame.pixels) && has_alpha(formats.result.pixels) &&
                            signature.gives_picture() && !signature.gives_alpha();
  return {Internals::state(model_.model()).graph,
          signature,
          model_.options(),
          strategy,
          /*prefix=*/"",
          passes_alpha,
          passes_alpha && sees_frame()};
}

Stages FramePlanner::list_stages(const ModelUse& use, const FrameFormats& formats) const {
  const PixelFormat& result = formats.result.pixels;
  const bool only_resizes = use.signature.output_kind == OutputKind::Colour && !use.signature.gives_alpha() &&
                            !use.passes_alpha && !has_grading(use.options, live_) &&
                            use.is_linear() == result.linear;
  Stages stages;
  const auto add = [&](const Stages& more) { stages.insert(stages.end(), more.begin(), more.end()); };
  add({decode_stage(use.signature.frame_count()), transfer_stage(use.is_linear()), source_stage(use)});
  if (effects_) add(effects_->before_model(use.signature, seen_size(formats)));
  add({model_stage(use)});
  if (effects_) add(effects_->after_model());
  add({compose_stage(use, formats.result.upright_size(), only_resizes && supports_shade(result)),
       transfer_stage(result.linear), grade_stage(use.options), encode_stage()});
  return stages;
}

Diagnostics FramePlanner::diagnostics_for(const ModelUse& use, const FrameFormats& formats,
                                          std::vector<Statistic> statistics) const {
  std::vector<Note> notes = explain(model_.model().info(), use.signature, use.options, formats, use.strategy);
  if (const Size seen = seen_size(formats); seen != formats.frame.upright_size())
    notes.push_back(
        {fmt::format("the model sees the picture at {}x{}", seen.width, seen.height), "seen_size"});
  return {ResultCheck(use.signature, use.options, formats.frame.pixels, effects_ && effects_->has_feedback()),
          std::move(statistics), std::move(notes)};
}

/// Builds a new graph and sets it on the executor. Returns the graph's initial states.
Arguments FramePlanner::build(const FrameFormats& formats, const FitStrategy& strategy) {
  const ModelUse use = model_use(formats, strategy);
  FrameProgram program = build_frame_program(list_stages(use, formats), formats, live_);
  executor_.set_model(executable_model(model_.model(), program));
  executor_.set_precision(precision_ == Precision::Auto && needs_fp32(formats.frame.pixels) ? Precision::Fp32
                                                                                            : precision_);
  Diagnostics diagnostics = diagnostics_for(use, formats, std::move(program.statistics));
  if (current_ && current_->formats == formats) diagnostics.inherit(current_->diagnostics);
  current_ = {formats, use.strategy, std::move(program.other_inputs), std::move(diagnostics)};
  return std::move(program.initial_states);
}

const PlanInfo& FramePlanner::prepare(const FrameFormats& formats, Arguments& inputs) {
  if (!current_ || current_->formats != formats) {
    state_ = TemporalState(build(formats, model_.fit_selector().select(seen_size(formats))));
  } else if (current_->is_outdated) {
    build(formats, current_->strategy);  // The new graph has the same states, so their values are kept.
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
      const std::optional<FitStrategy> smaller = model_.fit_selector().select_smaller(
          seen_size(formats), current_->strategy,
          static_cast<double>(error.available_bytes) / static_cast<double>(error.needed_bytes));
      if (!smaller) {
        current_.reset();
        std::rethrow_exception(first_error);
      }
      state_ = TemporalState(build(formats, *smaller));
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
