#pragma once

#include <memory>
#include <optional>

#include "frames/diagnostics.h"
#include "frames/frame_model.h"
#include "frames/temporal_state.h"
#include "runtime/executor.h"

namespace impasto {

/// Builds the graph for frames of one format from a list of stages, and owns the executor that compiles it.
class FramePlanner {
 public:
  /// `effects` may be null.
  FramePlanner(Model model, Queue queue, FrameOptions options, const SessionOptions& session,
               std::shared_ptr<EffectStages> effects);

  FrameModel& model() { return model_; }
  Executor& executor() { return executor_; }
  bool has_state() const { return model_.has_state() || (effects_ && effects_->has_state()); }
  Texture result_for(const Texture& frame) { return model_.result_for(frame, sees_frame()); }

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
    FitStrategy strategy;
    Arguments other_inputs;
    Diagnostics diagnostics;
    bool is_outdated = false;
  };

  bool sees_frame() const { return !effects_ || !effects_->replaces_frame(); }
  Size seen_size(const FrameFormats& formats) const;
  ModelUse model_use(const FrameFormats& formats, const FitStrategy& strategy) const;
  Stages list_stages(const ModelUse& use, const FrameFormats& formats) const;
  Diagnostics diagnostics_for(const ModelUse& use, const FrameFormats& formats,
                              std::vector<Statistic> statistics) const;
  Arguments build(const FrameFormats& formats, const FitStrategy& strategy);

  std::shared_ptr<EffectStages> effects_;
  FrameModel model_;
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
