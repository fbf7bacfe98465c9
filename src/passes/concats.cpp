#include "passes/concats.h"

#include <numeric>
#include <unordered_map>
#include <utility>

#include "passes/relocation.h"

namespace impasto {
namespace {

/// Returns the slice of the output that each part occupies.
std::vector<View> places_of(const Concat& concat) {
  std::vector<View> places;
  std::int64_t start = 0;
  for (const View& part : concat.inputs) {
    places.push_back(sliced(concat.output, concat.axis, start, part.shape[concat.axis]));
    start += part.shape[concat.axis];
  }
  return places;
}

/// Whether the unit-stride axis of `part` has unit stride in `place` too, so that vector access still works.
bool keeps_vectors(const View& part, const View& place) {
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.shape[axis] > 1 && part.strides[axis] == 1) return place.strides[axis] == 1;
  }
  return true;
}

void move_parts(Rewriter& rewriter, StepId step) {
  Concat concat = *rewriter.get<Concat>(step);
  const std::vector<View> places = places_of(concat);
  std::unordered_map<StorageId, std::vector<View*>> parts_in;
  for (View& part : concat.inputs) parts_in[part.storage].push_back(&part);

  // The step reads nothing while its parts move, or each relocation would copy its whole list of inputs.
  rewriter.replace(step, Concat{.axis = concat.axis, .output = concat.output});
  for (std::size_t index = 0; index < places.size(); ++index) {
    const View part = concat.inputs[index];
    const std::vector<View*> siblings = std::exchange(parts_in[part.storage], {});
    if (siblings.empty()) continue;  // An earlier part has handled this storage.
    std::vector<View> moved;
    for (const View* sibling : siblings) {
      std::optional<View> view = relocated(*sibling, part, places[index], rewriter.program());
      if (!view) break;
      moved.push_back(std::move(*view));
    }
    const bool has_moved = moved.size() == siblings.size() && keeps_vectors(part, places[index]) &&
                           relocate(rewriter, part, places[index]);
    for (std::size_t i = 0; has_moved && i < moved.size(); ++i) *siblings[i] = moved[i];
  }
  rewriter.replace(step, std::move(concat));
}

/// Whether a layer's output channels can change their order through its weights alone.
bool can_reorder_outputs(const Convolution* conv, const Program& program) {
  return conv != nullptr && conv->groups == 1 && conv->phases() == 1 && !conv->computed && !conv->norm &&
         conv->operands.empty() && program.is_whole(conv->output) && is_dense(conv->output);
}

/// A partial convolution, as in PLKSR, replaces some channels of a layer's result, and passes the others on
/// as the first or the last part of a concatenation. The result and the concatenation then overlap in those,
/// in wider pixels such as [new, kept, replaced]. The layer's channels are rotated to bring the kept ones to
/// that end.
bool overlap_kept_channels(Rewriter& rewriter, StepId step, bool keeps_last) {
  constexpr int kVectorChannels = 8;
  Program& program = rewriter.program();
  const Concat concat = *rewriter.get<Concat>(step);
  const View& kept = keeps_last ? concat.inputs.back() : concat.inputs.front();
  const std::optional<StepId> writer = rewriter.writer(kept.storage);
  if (!writer || !rewriter.is_intermediate(kept.storage) ||
      !can_reorder_outputs(rewriter.get<Convolution>(*writer), program))
    return false;
  Convolution layer = *rewriter.get<Convolution>(*writer);
  const std::int64_t channels = layer.output_channels();
  const std::int64_t shared = kept.shape[concat.axis];
  const std::int64_t joined = concat.output.shape[concat.axis];
  const std::int64_t pitch = channels + joined - shared;
  const std::int64_t cut = kept.offset + (keeps_last ? 0 : shared);
  if (shared == 0 || shared >= channels ||
      std::gcd(std::gcd(channels, shared), std::gcd(joined, cut)) % kVectorChannels != 0 ||
      kept.count() / shared != layer.output.count() / channels)
    return false;

  const StorageId wide = program.allocate(kept.type, {layer.output.count() / channels, pitch}).storage;
  const auto widened = [&](const View& view, std::int64_t own_pitch, bool is_second) {
    std::optional<View> moved = with_pitch(view, own_pitch, pitch);
    if (!moved) return moved;
    moved->storage = wide;
    moved->offset += is_second ? pitch - own_pitch : 0;
    return moved;
  };
  const ViewMove rotated = [&](View view) -> std::optional<View> {
    if (!with_pitch(view, channels, pitch)) return std::nullopt;
    view.offset += (view.offset + channels - cut) % channels - view.offset % channels;
    return widened(view, channels, keeps_last);
  };
  const std::optional<View> place = widened(concat.output, joined, !keeps_last);
  const std::optional<View> moved = rotated(kept);
  const std::vector<StepId> readers = rewriter.readers(kept.storage);
  const auto can_move = [&](StepId reader) {
    return redirected(rewriter, reader, kept.storage, rotated).has_value();
  };
  if (!place || !moved ||
      !same_elements(*moved, sliced(*place, concat.axis, keeps_last ? joined - shared : 0, shared)) ||
      !std::ranges::all_of(readers, can_move) || !relocate(rewriter, concat.output, *place))
    return false;

  for (const StepId reader : readers) {
    Primitive primitive = rewriter.primitive(reader);
    for (View* view : views_of(primitive)) {
      if (view->storage == kept.storage) *view = rotated(*view).value();
    }
    rewriter.replace(reader, std::move(primitive));
  }
  std::vector<int> order(channels);
  for (int channel = 0; channel < channels; ++channel)
    order[channel] = static_cast<int>((channel + cut) % channels);
  layer.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
    filter = filter.reordered(order);
    std::ranges::rotate(bias, bias.begin() + cut);
  });
  layer.output = widened(layer.output, channels, keeps_last).value();
  rewriter.replace(*writer, std::move(layer));
  return true;
}

}  // namespace

void write_concats_in_place(Rewriter& rewriter) {
  // The walk is backwards, so that a nested concatenation has its final place before its own parts move.
  for (StepId step = rewriter.step_count() - 1; step >= 0; --step) {
    if (rewriter.get<Concat>(step) == nullptr) continue;
    if (!overlap_kept_channels(rewriter, step, true)) overlap_kept_channels(rewriter, step, false);
    move_parts(rewriter, step);
  }
}

void expand_concats(Program& program) {
  std::vector<Step> steps;
  for (Step& step : program.steps) {
    const auto* concat = std::get_if<Concat>(&step.primitive);
    if (concat == nullptr) {
      steps.push_back(std::move(step));
      continue;
    }
    const std::vector<View> places = places_of(*concat);
    for (std::size_t index = 0; index < places.size(); ++index) {
      const View& part = concat->inputs[index];
      const View& place = places[index];
      if (part.count() == 0 || same_elements(part, place)) continue;
      steps.push_back({Elementwise{.inputs = {part}, .output = place}, step.name});
    }
  }
  program.steps = std::move(steps);
}

}  // namespace impasto
