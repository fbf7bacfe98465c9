#include "picture_pool.h"

#include <algorithm>
#include <utility>

#include "impasto/error.h"

namespace impasto::viewer {

PicturePool::PicturePool(Device device) : device_(std::move(device)) {
  try {
    const GlPixelBuffer trial(device_, {Layout::Rgba}, {1, 1});
  } catch (const Error& error) {
    obstacle_ = error.what();
  }
}

Picture PicturePool::take(Texture like) {
  if (obstacle_.empty() && std::max(like.size.width, like.size.height) <= kMaxTextureSide) {
    if (like.format.layout == Layout::Rgb)
      like.format = {.layout = Layout::Rgba, .type = like.format.type, .opaque = true};
    const std::scoped_lock lock(mutex_);
    wanted_ = like;
    for (Slot& slot : slots_) {
      if (slot.state != State::Free || !slot.suits(like)) continue;
      slot.state = State::Taken;
      const auto give_back = [this, &slot](GlPixelBuffer* /*buffer*/) {
        const std::scoped_lock guard(mutex_);
        slot.state = State::Returned;
      };
      return {slot.view, {}, {&slot.buffer, give_back}};
    }
  }
  Picture picture = Picture::of(Tensor(like.format.type, like.format.planes(like.size)[0]));
  picture.view.format = like.format;
  return picture;
}

void PicturePool::refill() {
  constexpr std::size_t kMaxSlots = 8;
  const std::scoped_lock lock(mutex_);
  // If the GPU is out of memory, the next attempt waits for the next result.
  const std::optional<Texture> wanted = std::exchange(wanted_, std::nullopt);
  if (wanted)
    slots_.remove_if([&](const Slot& slot) { return slot.state != State::Taken && !slot.suits(*wanted); });
  for (Slot& slot : slots_) {
    if (slot.state != State::Returned || !slot.buffer.is_ready()) continue;
    slot.view = slot.buffer.map();
    slot.state = State::Free;
  }
  if (!wanted || slots_.size() == kMaxSlots || std::ranges::count(slots_, State::Free, &Slot::state) > 0)
    return;
  GlPixelBuffer buffer(device_, wanted->format, wanted->size);
  const Texture view = buffer.map();
  slots_.push_back({std::move(buffer), view});
}

}  // namespace impasto::viewer
