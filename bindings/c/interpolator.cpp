// The C API's interpolator.
#include <climits>

#include "frames.h"

using namespace impasto;
using namespace impasto::bindings;

struct ImpastoInterpolator : Interpolator {};

ImpastoStatus impasto_interpolator_create(const ImpastoQueue* queue, ImpastoInterpolator** interpolator) {
  return create(interpolator, [&] { return Interpolator(*required(queue, "queue")); });
}

ImpastoStatus impasto_interpolator_mark_guides(ImpastoInterpolator* interpolator, const ImpastoGuides* guides,
                                               int frames, ImpastoFence** fence) {
  return return_fence_or_wait(fence, [&] {
    const ImpastoGuides given = read_sized(guides, "guides");
    Guides textures{.motion = texture_of(given.motion, "motion"),
                    .motion_scale = {given.motion_scale[0], given.motion_scale[1]},
                    .halo = static_cast<int>(std::min<std::size_t>(given.halo, INT_MAX))};
    if (textures.motion_scale == std::array{0.0, 0.0}) textures.motion_scale = {1, 1};
    if (given.depth != nullptr) textures.depth = texture_of(given.depth, "depth");
    return required(interpolator, "interpolator")->mark(textures, frames);
  });
}

ImpastoStatus impasto_interpolator_mark_frame(ImpastoInterpolator* interpolator, const ImpastoFrame* frame,
                                              ImpastoFence** fence) {
  return return_fence_or_wait(
      fence, [&] { return required(interpolator, "interpolator")->mark(texture_of(frame, "frame")); });
}

ImpastoStatus impasto_interpolator_add(ImpastoInterpolator* interpolator, const ImpastoFrame* result,
                                       ImpastoFence** fence) {
  return return_fence_or_wait(
      fence, [&] { return required(interpolator, "interpolator")->add(texture_of(result, "result")); });
}

ImpastoStatus impasto_interpolator_draw(ImpastoInterpolator* interpolator, double position,
                                        const ImpastoFrame* target, ImpastoFence** fence) {
  return return_fence_or_wait(fence, [&] {
    return required(interpolator, "interpolator")->draw(position, texture_of(target, "target"));
  });
}

void impasto_interpolator_release(ImpastoInterpolator* interpolator) { delete interpolator; }
