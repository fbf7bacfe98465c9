#include "passes/relocation.h"

#include "base/arithmetic.h"

namespace impasto {
namespace {

/// Whether the primitive accepts any layout of that storage, because it relies only on its views' strides.
bool takes_any_strides(const Primitive& primitive, StorageId storage) {
  return std::visit(
      Overloaded{
          [&](const Convolution& conv) { return !conv.computed || conv.computed->view.storage != storage; },
          [&](const LayerNorm& norm) {
            return norm.input.storage == storage || norm.output.storage == storage;
          },
          [](const Resample& resample) { return !resample.shades; },
          []<class Kind>(const Kind&) {
            return !std::is_same_v<Kind, Gather> && !std::is_same_v<Kind, InstanceNormStats> &&
                   !std::is_same_v<Kind, Random> && !std::is_same_v<Kind, ConvBackwardWeights> &&
                   !std::is_same_v<Kind, OneHot>;
          },
      },
      primitive);
}

/// Returns the pixel pitch of each storage that a convolution accesses channels-last or that is combined with
/// such an image, and 0 for the others.
std::vector<std::int64_t> pixel_pitches(const Program& program) {
  std::vector<std::int64_t> pitches(program.storages.size());
  const auto note = [&](const View& image) {
    if (image.shape[Channel] == 1 || image.strides[Channel] != 1) return;
    for (const ImageAxis axis : {Batch, Row, Column}) {
      std::int64_t& pitch = pitches[image.storage];
      if (image.shape[axis] > 1 && image.strides[axis] > 0 && (pitch == 0 || image.strides[axis] < pitch))
        pitch = image.strides[axis];
    }
  };
  for (const Step& step : program.steps) {
    const auto* conv = std::get_if<Convolution>(&step.primitive);
    if (conv == nullptr) continue;
    note(conv->output);
    for (const Upsampled& source : conv->sources) note(source.view);
    for (const Upsampled& operand : conv->operands) note(operand.view);
  }
  // An image that is combined with one of those may yet become an operand of a convolution.
  for (const Step& step : program.steps) {
    const auto* map = std::get_if<Elementwise>(&step.primitive);
    if (map == nullptr) continue;
    for (const View& input : map->inputs) {
      View alike = map->output;
      alike.storage = input.storage;
      if (pitches[input.storage] == 0 && same_elements(input, alike))
        pitches[input.storage] = pitches[map->output.storage];
    }
  }
  return pitches;
}

}  // namespace

std::optional<View> with_pitch(View view, std::int64_t pitch, std::int64_t new_pitch) {
  std::int64_t last = view.offset % pitch;
  view.offset = view.offset / pitch * new_pitch + last;
  for (int axis = 0; axis < view.rank(); ++axis) {
    std::int64_t& stride = view.strides[axis];
    if (stride % pitch == 0) {
      stride = stride / pitch * new_pitch;
    } else {
      last += stride < 0 && view.shape[axis] > 1 ? pitch : stride * (view.shape[axis] - 1);
    }
  }
  if (last >= pitch) return std::nullopt;
  return view;
}

std::optional<Primitive> redirected(const Rewriter& rewriter, StepId step, StorageId storage,
                                    const ViewMove& move) {
  Primitive primitive = rewriter.primitive(step);
  if (!takes_any_strides(primitive, storage)) return std::nullopt;
  for (View* view : views_of(primitive)) {
    if (view->storage != storage) continue;
    std::optional<View> moved = move(*view);
    if (!moved) return std::nullopt;
    *view = *moved;
  }
  const bool needs_target_check = std::holds_alternative<Convolution>(primitive) ||
                                  std::holds_alternative<Attention>(primitive) ||
                                  std::holds_alternative<ChannelAttention>(primitive);
  if (needs_target_check && !rewriter.accepts(primitive)) return std::nullopt;
  return primitive;
}

std::optional<View> relocated(const View& view, const View& part, const View& place, const Program& program) {
  const View distinct = distinct_part(view);
  if (!program.is_whole(distinct) || !program.is_whole(part)) return std::nullopt;
  std::optional<View> moved = reindexed(place, part, distinct);
  if (!moved || distinct.shape == view.shape) return moved;
  return broadcast(*moved, view.shape);
}

bool relocate(Rewriter& rewriter, const View& part, const View& place) {
  if (!rewriter.is_intermediate(part.storage) || !rewriter.program().is_whole(part) ||
      part.type != place.type)
    return false;
  const StepId writer = *rewriter.writer(part.storage);
  if (outputs_of(rewriter.primitive(writer))[0]->storage != part.storage) return false;

  std::vector<StepId> users = rewriter.readers(part.storage);
  users.push_back(writer);
  std::vector<Primitive> rewritten;
  for (const StepId user : users) {
    std::optional<Primitive> primitive = redirected(rewriter, user, part.storage, [&](const View& view) {
      return relocated(view, part, place, rewriter.program());
    });
    if (!primitive) return false;
    rewritten.push_back(std::move(*primitive));
  }
  for (std::size_t i = 0; i < users.size(); ++i) rewriter.replace(users[i], std::move(rewritten[i]));
  return true;
}

void align_pixels(Program& program, DataType type, int alignment) {
  // A store that leaves part of a 32-byte sector unwritten makes the GPU read the rest from memory. Pixels
  // with many channels, which lose little by it, are therefore padded to pairs of vectors.
  const auto padded = [alignment](std::int64_t pitch) {
    return round_up<std::int64_t>(pitch, pitch > 8 * alignment ? 2 * alignment : alignment);
  };
  std::vector<std::int64_t> pitches = pixel_pitches(program);
  for (std::size_t id = 0; id < pitches.size(); ++id) {
    const Storage& storage = program.storages[id];
    const bool gains = pitches[id] > alignment && padded(pitches[id]) != pitches[id];
    if (!gains || storage.type != type || storage.constant || storage.count % pitches[id] != 0)
      pitches[id] = 0;
  }
  for (const View& view : program.inputs) pitches[view.storage] = 0;
  for (const View& view : program.outputs) pitches[view.storage] = 0;

  const auto aligned = [&](const View& view) {
    return with_pitch(view, pitches[view.storage], padded(pitches[view.storage]));
  };
  for (Step& step : program.steps) {
    for (const View* view : views_of(step.primitive)) {
      if (pitches[view->storage] > 0 &&
          (!takes_any_strides(step.primitive, view->storage) || !aligned(*view)))
        pitches[view->storage] = 0;
    }
  }
  for (Step& step : program.steps) {
    for (View* view : views_of(step.primitive)) {
      if (pitches[view->storage] > 0) *view = *aligned(*view);
    }
  }
  for (std::size_t id = 0; id < pitches.size(); ++id) {
    if (pitches[id] == 0) continue;
    Storage& storage = program.storages[id];
    storage.pitch = static_cast<int>(padded(pitches[id]));
    storage.padding = static_cast<int>(storage.pitch - pitches[id]);
    storage.count = storage.count / pitches[id] * storage.pitch;
  }
}

}  // namespace impasto
