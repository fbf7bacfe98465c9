#pragma once

#include <memory>
#include <optional>

#include "frames/diagnostics.h"
#include "frames/model_chain.h"
#include "frames/temporal_state.h"
#include "runtime/executor.h"

namespace impasto {

/// Builds the graph for frames of one format from a list of stages, and owns the executor that compiles it.
class FramePlanner {
 public:
  /// `effects` may be null.
  FramePlanner(Model model, Queue queue, FrameOptions options, const SessionOptions& session,
               std::shared_ptr<EffectStages> effects);

  ModelChain& chain() { return chain_; }
  /// Returns the first model, which takes the frames and the user's other inputs.
  FrameModel& model() { return chain_.models().front(); }
  Executor& executor() { return executor_; }
  bool has_state() const { return chain_.has_state() || (effects_ && effects_->has_state()); }
  Texture result_for(const Texture& frame) { return chain_.result_for(frame, sees_frame()); }

  /// Compiles a plan for these formats, unless the current plan matches them. `inputs` holds the planes of
  /// the frames, and the graph's other inputs are appended to it.
  const PlanInfo& prepare(const FrameFormats& formats, Arguments& inputs);
  /// Returns the description of the last plan, with the notes of all frames that have been checked.
  const FramePlan& plan();

  TemporalState& state() { return state_; }
  /// Returns the diagnostics of the current plan, which must exist.
  const Diagnostics& diagnostics() const { return current_->diagnostics; }

  /// Changes parameters for later frames. The first change of a parameter rebuilds the graph, with that
  /// parameter as an input.
  void change(const std::vector<ParameterChange>& changes);

 protected:
  /// Updates `plan` if the executor has compiled a new plan since the last call.
  void describe(const PlanInfo& network);

 private:
  /// The data that belongs to the executor's current graph.
  struct CurrentGraph {
    FrameFormats formats;
    std::vector<FitStrategy> strategies;  ///< One for each model.
    Arguments other_inputs;
    Diagnostics diagnostics;
    bool is_outdated = false;
  };

  bool sees_frame() const { return !effects_ || !effects_->replaces_frame(); }
  /// Returns the size at which each model sees the picture.
  std::vector<Size> seen_sizes(const FrameFormats& formats);
  std::vector<FitStrategy> select_strategies(const FrameFormats& formats);
  /// Changes one model's strategy to one that needs about `fraction` of the memory, if there is one.
  bool shrink(const FrameFormats& formats, std::vector<FitStrategy>& strategies, double fraction);
  Stages list_stages(std::span<const ModelUse> uses, const FrameFormats& formats);
  Diagnostics diagnostics_for(std::span<const ModelUse> uses, const FrameFormats& formats,
                              std::vector<Statistic> statistics);
  Arguments build(const FrameFormats& formats, std::vector<FitStrategy> strategies);

  std::shared_ptr<EffectStages> effects_;
  ModelChain chain_;
  Precision precision_;
  LiveParameters live_;
  std::optional<CurrentGraph> current_;
  TemporalState state_;
  FramePlan plan_;
  std::uint64_t described_plan_ = 0;  ///< The number of the executor's plan that `plan_` describes.
  // The executor comes last, so that its queued work ends before the other members are destroyed.
  Executor executor_;
};

}  // namespace impasto
