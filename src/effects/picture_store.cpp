#include "effects/picture_store.h"

#include "backends/builtins/frame_interpolation.h"
#include "base/elements.h"
#include "frames/texture.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

bool is_stored_as_it_is(const Texture& texture) {
  const TextureFormat format = format_of(texture);
  const PixelFormat& pixels = format.pixels;
  // Blending would set the unused low bits of P010.
  const bool has_high_bits = pixels.layout == Layout::YuvPairs && bits_of(pixels) % 8 != 0;
  return !is_float(pixels.type) && !has_bit_fields(pixels) && !has_high_bits && !format.bottom_up &&
         format.quarter_turns == 0 && texture.slices == 1;
}

Arguments planes_of(const StoredPicture& picture) { return {picture.planes.begin(), picture.planes.end()}; }

}  // namespace

Texture StoredPicture::view() const {
  Texture texture{format, size, {}, Memory::Device};
  for (std::size_t i = 0; i < planes.size(); ++i) texture.planes[i].data = planes[i].data();
  return texture;
}

PictureStore::PictureStore(const Queue& queue)
    : queue_(queue), rgba_(queue, {.channels_last = true, .channels = "rgba"}) {}

StoredPicture PictureStore::allocate(const StoredPicture& like) const {
  StoredPicture picture{like.format, like.size};
  const DataType type = like.format.type;
  for (const Shape& shape : like.format.planes(like.size)) {
    // A float pixel is a whole vector, so floats need no spare samples.
    picture.planes.emplace_back(
        queue_.device(), type,
        is_float(type) ? Shape{1, shape[0], shape[1], shape[2]}
                       : Shape{element_count(shape) + builtins::BilinearBlend<std::uint8_t>::kVector});
  }
  return picture;
}

StoredPicture PictureStore::read(const Texture& texture) {
  if (!is_stored_as_it_is(texture))
    return {{Layout::Rgba, DataType::Float32}, texture.upright_size(), {rgba_.to_tensor({&texture, 1})}};
  Arguments sources;
  append_planes(texture, 0, queue_.device(), sources);
  StoredPicture picture = allocate({texture.format, texture.size});
  Submission work(queue_, sources, planes_of(picture));
  for (std::size_t i = 0; i < sources.size(); ++i)
    work.copy_in(Internals::state(picture.planes[i]).location(), sources[i]);
  std::move(work).start();
  return picture;
}

DeviceTensor PictureStore::as_rgba(const StoredPicture& picture) {
  if (is_float(picture.format.type)) return picture.planes[0];
  const Texture view = picture.view();
  DeviceTensor tensor = rgba_.to_tensor({&view, 1});
  Submission(queue_, planes_of(picture), {}).start();  // This keeps the planes alive, which a view does not.
  return tensor;
}

StoredPicture PictureStore::convert(const StoredPicture& picture, const StoredPicture& like) {
  if (picture.format == like.format && picture.size == like.size) return picture;
  StoredPicture converted = allocate(like);
  write(picture, converted.view());
  Submission(queue_, {}, planes_of(converted)).start();
  return converted;
}

Fence PictureStore::write(const StoredPicture& picture, const Texture& target) {
  if (format_of(target) != TextureFormat{picture.format, picture.size} || target.slices != 1)
    return rgba_.to_textures(as_rgba(picture), {&target, 1});
  Arguments targets;
  append_planes(target, 0, queue_.device(), targets);
  Submission work(queue_, planes_of(picture), targets);
  for (std::size_t i = 0; i < targets.size(); ++i)
    work.copy_out(targets[i], Internals::state(picture.planes[i]).location());
  return std::move(work).start();
}

}  // namespace impasto
