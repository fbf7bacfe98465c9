// The C API's filters.
#include <algorithm>
#include <cmath>

#include "frames.h"

using namespace impasto;
using namespace impasto::bindings;

struct ImpastoFilter {
  Filter effect;
  std::vector<std::string> notes;
};

namespace {

Filter& effect_of(ImpastoFilter* filter) { return required(filter, "filter")->effect; }

}  // namespace

ImpastoStatus impasto_filter_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                    const ImpastoOptions* options, ImpastoFilter** filter) {
  return create(filter, [&] {
    return ImpastoFilter{Filter(*required(model, "model"), *required(queue, "queue"),
                                options != nullptr ? Options(*options) : Options())};
  });
}

ImpastoStatus impasto_filter_set(ImpastoFilter* filter, const char* name, const double* numbers,
                                 size_t count) {
  return guarded([&] {
    const std::span given = required_span(numbers, count, "numbers");
    effect_of(filter).change({{required(name, "name"), std::vector(given.begin(), given.end())}});
  });
}

ImpastoStatus impasto_filter_set_text(ImpastoFilter* filter, const char* name, const char* text) {
  return guarded(
      [&] { effect_of(filter).change({{required(name, "name"), std::string(required(text, "text"))}}); });
}

ImpastoStatus impasto_filter_set_model(ImpastoFilter* filter, const char* name, const ImpastoModel* model) {
  return guarded(
      [&] { effect_of(filter).change({{required(name, "name"), Model(*required(model, "model"))}}); });
}

ImpastoStatus impasto_filter_set_tensor(ImpastoFilter* filter, const char* name,
                                        const ImpastoTensor* tensor) {
  return guarded([&] { effect_of(filter).change({{required(name, "name"), assignment_of(tensor)}}); });
}

ImpastoStatus impasto_filter_note(ImpastoFilter* filter, size_t index, const char** text) {
  return guarded([&] {
    Filter& effect = effect_of(filter);
    std::vector<std::string> notes;
    for (const Note& note : effect.notes()) notes.push_back(effect.options().explain(note));
    if (notes != filter->notes) filter->notes = std::move(notes);
    *required(text, "text") = note_at(filter->notes, index);
  });
}

ImpastoStatus impasto_filter_result_for(const ImpastoFilter* filter, const ImpastoFrame* frame,
                                        ImpastoFrame* result) {
  return guarded([&] {
    const Texture natural = required(filter, "filter")->effect.result_for(texture_of(frame, "frame"));
    ImpastoFrame described = *frame;
    described.width = static_cast<std::int32_t>(natural.upright_size().width);
    described.height = static_cast<std::int32_t>(natural.upright_size().height);
    described.layout = static_cast<std::int32_t>(natural.format.layout);
    described.type = static_cast<std::int32_t>(natural.format.type);
    described.flags &= ~IMPASTO_EXTENDED;
    if (!natural.format.opaque) described.flags &= ~IMPASTO_OPAQUE;
    std::ranges::fill(described.planes, nullptr);
    std::ranges::fill(described.pitches, 0);
    *required(result, "result") = described;
  });
}

ImpastoStatus impasto_filter_prepare(ImpastoFilter* filter, const ImpastoFrame* frame,
                                     const ImpastoFrame* result, int in_slices) {
  return guarded([&] {
    const Texture from = texture_of(frame, "frame");
    const Texture to = texture_of(result, "result");
    if (in_slices != 0) return effect_of(filter).prepare_slices(from, to);
    effect_of(filter).prepare(from, to);
  });
}

ImpastoStatus impasto_filter_run(ImpastoFilter* filter, const ImpastoFrame* frame, const ImpastoFrame* result,
                                 ImpastoFence** fence) {
  if (fence == nullptr)
    return guarded([&] { effect_of(filter).run(texture_of(frame, "frame"), texture_of(result, "result")); });
  return create(fence, [&] {
    return effect_of(filter).enqueue(texture_of(frame, "frame"), texture_of(result, "result"));
  });
}

ImpastoStatus impasto_filter_start(ImpastoFilter* filter, const ImpastoFrame* frame,
                                   const ImpastoFrame* result, ImpastoFence** fence) {
  return return_fence_or_wait(fence, [&] {
    return effect_of(filter).start(texture_of(frame, "frame"), texture_of(result, "result"));
  });
}

ImpastoStatus impasto_filter_advance(ImpastoFilter* filter, double milliseconds, double* progress) {
  return guarded([&] {
    double& reached = *required(progress, "progress");
    reached = effect_of(filter).advance(milliseconds)
                  ? 1
                  : std::min(filter->effect.progress(), std::nextafter(1.0, 0.0));
  });
}

ImpastoStatus impasto_filter_finish(ImpastoFilter* filter, ImpastoFence** fence) {
  return return_fence_or_wait(fence, [&] { return effect_of(filter).finish(); });
}

ImpastoStatus impasto_filter_reset(ImpastoFilter* filter) {
  return guarded([&] { effect_of(filter).reset(); });
}

void impasto_filter_release(ImpastoFilter* filter) { delete filter; }
