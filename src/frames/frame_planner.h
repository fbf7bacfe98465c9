#pragma once

#include <memory>
#include <optional>

#include "frames/diagnostics.h"
#include "frames/frame_model.h"
#include "frames/temporal_state.h"
#include "runtime/executor.h"

namespace impasto {

/// Lists the stages for frames of one format, and keeps an executor planned for their graph.
class FramePlanner {
 public:
  /// `effects` may be null.
  FramePlanner(Model model, Queue queue, FrameOptions options, const SessionOptions& session,
               std::shared_ptr<EffectStages> effects);

  FrameModel& model() { return model_; }
  Executor& executor() { return executor_; }
  bool has_state() const { return model_.has_state() || (effects_ && effects_->has_state()); }
  Texture result_for(const Texture& frame) { return model_.result_for(frame, sees_frame()); }

  /// Plans for these formats, unless the current plan serves them. `inputs` holds the planes of the frames,
  /// and gains the graph's other inputs.
  const PlanInfo& prepare(const Formats& formats, Arguments& inputs);
  /// Describes the last plan, with the notes of all frames that have been checked.
  const FramePlan& plan();

  TemporalState& state() { return state_; }
  /// There must be a plan.
  const Diagnostics& diagnostics() const { return current_->diagnostics; }

  /// Changes parameters for the frames that follow. The first change of each needs a new graph, in which it
  /// is an input.
  void change(const std::vector<ParameterChange>& changes);

 protected:
  /// Updates `plan` if the executor has planned since the last call.
  void describe(const PlanInfo& network);

 private:
  /// What the planner keeps of the graph that the executor has.
  struct Current {
    Formats formats;
    Placement placement;
    Arguments other_inputs;
    Diagnostics diagnostics;
    bool is_outdated = false;
  };

  bool sees_frame() const { return !effects_ || !effects_->replaces_frame(); }
  Size seen_size(const Formats& formats) const;
  ModelUse model_use(const Formats& formats, const Placement& placement) const;
  Stages list_stages(const ModelUse& use, const Formats& formats) const;
  Diagnostics diagnostics_for(const ModelUse& use, const Formats& formats,
                              std::vector<Statistic> statistics) const;
  Arguments build(const Formats& formats, const Placement& placement);

  std::shared_ptr<EffectStages> effects_;
  FrameModel model_;
  Precision precision_;
  LiveParameters live_;
  std::optional<Current> current_;
  TemporalState state_;
  FramePlan plan_;
  std::uint64_t described_plan_ = 0;  ///< The number of the executor's plan that `plan_` describes.
  Executor executor_;  // It is last, so that its queued work ends before the rest is destroyed.
};

}  // namespace impasto
