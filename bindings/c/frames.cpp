#include <algorithm>
#include <cmath>

#include "handles.h"

using namespace impasto;
using namespace impasto::bindings;

struct ImpastoFilter {
  Filter effect;
  std::vector<std::string> notes;
};

namespace {

static_assert(IMPASTO_RGB_PLANES == static_cast<int>(Layout::RgbPlanes) &&
              IMPASTO_YUV_PAIRS == static_cast<int>(Layout::YuvPairs));
static_assert(IMPASTO_UINT64 == static_cast<int>(DataType::UInt64) &&
              IMPASTO_CUDA_ARRAY == static_cast<int>(Memory::CudaArray) &&
              IMPASTO_VULKAN_IMAGE == static_cast<int>(Memory::VulkanImage));

Matrix matrix_of(std::int32_t number) {
  switch (number) {
    case 601: return Matrix::Bt601;
    case 0:
    case 709: return Matrix::Bt709;
    case 2020: return Matrix::Bt2020;
    default: throw Error(fmt::format("a matrix is 601, 709 or 2020, not {}", number));
  }
}

Texture texture_of(const ImpastoFrame* given, std::string_view name) {
  const ImpastoFrame& frame = *required(given, name);
  const auto has = [&](int flag) { return (frame.flags & flag) != 0; };
  const auto or_two = [](std::int32_t side) { return side != 0 ? side : 2; };
  Texture texture{.format = {checked_enum(frame.layout, Layout::YuvPairs, "layout"),
                             checked_enum(frame.type, DataType::UInt64, "type"),
                             frame.bits,
                             has(IMPASTO_LINEAR),
                             has(IMPASTO_LIMITED),
                             has(IMPASTO_OPAQUE),
                             matrix_of(frame.matrix),
                             {or_two(frame.chroma_width), or_two(frame.chroma_height)}},
                  .size = {frame.width, frame.height},
                  .memory = frame.memory == IMPASTO_VULKAN_IMAGE
                                ? Memory::VulkanImage
                                : checked_enum(frame.memory, Memory::CudaArray, "kind of memory"),
                  .bottom_up = has(IMPASTO_BOTTOM_UP)};
  for (std::size_t i = 0; i < texture.planes.size(); ++i)
    texture.planes[i] = {frame.planes[i], frame.pitches[i]};
  return texture;
}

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
    described.width = static_cast<std::int32_t>(natural.size.width);
    described.height = static_cast<std::int32_t>(natural.size.height);
    described.layout = static_cast<std::int32_t>(natural.format.layout);
    if (!natural.format.opaque) described.flags &= ~IMPASTO_OPAQUE;
    std::ranges::fill(described.planes, nullptr);
    std::ranges::fill(described.pitches, 0);
    *required(result, "result") = described;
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
