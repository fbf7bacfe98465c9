#pragma once

#include <deque>
#include <span>

#include "base/fail.h"
#include "frames/frame_model.h"
#include "frames/stages/stages.h"

namespace impasto {

/// The models of a frame in the order in which they run: the session's own, and those of
/// `FrameOptions::then`.
class ModelChain {
 public:
  ModelChain(Model first, FrameOptions options, const Device& device);

  /// Returns the options that concern the result of the whole chain.
  const FrameOptions& options() const { return options_; }
  std::deque<FrameModel>& models() { return models_; }
  bool has_state() const;

  // In these functions, `sees_frame` is false if an effect replaces the first model's input.

  /// Implements `FrameSession::result_for`.
  Texture result_for(const Texture& frame, bool sees_frame);
  /// Returns what each model takes and gives. A picture between two models stays floats in the graph, so only
  /// the size and the channels of its format apply.
  std::vector<FrameFormats> link_formats(const FrameFormats& formats, bool sees_frame);
  std::vector<ModelUse> uses(const FrameFormats& formats, std::span<const FitStrategy> strategies,
                             bool sees_frame);

 private:
  FrameOptions options_;
  std::deque<FrameModel> models_;
};

/// Returns the options for the models from `first` to below `last` of a chain, counted from 0, so that they
/// can run as a session of their own. Those on the model's values go to the start of the chain, and those on
/// the result to its end, which `ends_chain` tells.
FrameOptions options_for_part(const FrameOptions& options, std::size_t first, std::size_t last,
                              bool ends_chain);

/// Returns the upright size of a result that would be `natural`, after the options `scale` and `size`.
Size requested_size(const FrameOptions& options, Size frame, Size natural);
/// Returns the layout that holds a frame beside its result.
Layout layout_for_both(const PixelFormat& frame, const PixelFormat& result);
/// Fills in a side of 0, so that the size has the shape `aspect`, which is a width over a height. The side is
/// rounded to a multiple of `step`.
Size completed_size(Size size, double aspect, std::int64_t step = 1);

/// Returns whether a size visibly differs from the shape `aspect`. Those of 704 and 720 columns count as one.
bool is_distorted(Size size, double aspect);
constexpr std::string_view kDistortedNote =
    "the size stretches the picture; leave out one side to keep its shape";

/// Rewords a note on the model at `index` of a chain. The options reach only the first model.
Note about_model(std::size_t index, const Note& note);

/// Runs `action`, and makes an error say which model of a chain it is about.
template <class Action>
void for_model(std::size_t index, const Action& action) try {
  action();
} catch (const Error& error) {
  if (index == 0) throw;
  fail("model {} of the chain: {}; a later model takes options only from its metadata (impasto convert)",
       index + 1, error.what());
}

}  // namespace impasto
