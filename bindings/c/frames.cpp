// The C API's descriptions of frames, and their memory in OpenGL.
#include "frames.h"

#include "impasto/opengl.h"

using namespace impasto;
using namespace impasto::bindings;

struct ImpastoGlTexture : GlTexture {};
struct ImpastoGlBuffer : GlPixelBuffer {};

namespace {

static_assert(IMPASTO_RGB_PLANES == static_cast<int>(Layout::RgbPlanes) &&
              IMPASTO_R11G11B10 == static_cast<int>(Layout::R11G11B10));
static_assert(IMPASTO_UINT64 == static_cast<int>(DataType::UInt64) &&
              IMPASTO_VULKAN_IMAGE == static_cast<int>(Memory::VulkanImage));
static_assert(IMPASTO_SITING_TOP_LEFT == static_cast<int>(Siting::TopLeft));

Matrix matrix_of(std::int32_t number) {
  switch (number) {
    case 601: return Matrix::Bt601;
    case 0:
    case 709: return Matrix::Bt709;
    case 2020: return Matrix::Bt2020;
    default: throw Error(fmt::format("a matrix is 601, 709 or 2020, not {}", number));
  }
}

}  // namespace

Texture impasto::bindings::texture_of(const ImpastoFrame* given, std::string_view name) {
  constexpr int kKnownFlags = 2 * IMPASTO_EXTENDED - 1;
  const ImpastoFrame& frame = *required(given, name);
  if ((frame.flags & ~kKnownFlags) != 0)
    throw Error(
        fmt::format("{} has the flags {:#x}, which need a newer Impasto", name, frame.flags & ~kKnownFlags));
  const auto has = [&](int flag) { return (frame.flags & flag) != 0; };
  const auto or_two = [](std::int32_t side) { return side != 0 ? side : 2; };
  const ImpastoExtendedFrame extended =
      has(IMPASTO_EXTENDED) ? read_sized(reinterpret_cast<const ImpastoExtendedFrame*>(given), name)
                            : ImpastoExtendedFrame{};
  Texture texture{.format = {.layout = checked_enum(frame.layout, Layout::R11G11B10, "layout"),
                             .type = checked_enum(frame.type, DataType::UInt64, "type"),
                             .bits = frame.bits,
                             .linear = has(IMPASTO_LINEAR),
                             .limited = has(IMPASTO_LIMITED),
                             .opaque = has(IMPASTO_OPAQUE),
                             .matrix = matrix_of(frame.matrix),
                             .chroma = {or_two(frame.chroma_width), or_two(frame.chroma_height)},
                             .siting = checked_enum(extended.siting, Siting::TopLeft, "siting"),
                             .premultiplied = has(IMPASTO_PREMULTIPLIED)},
                  .size = {frame.width, frame.height},
                  .memory = checked_enum(frame.memory, Memory::VulkanImage, "kind of memory"),
                  .bottom_up = has(IMPASTO_BOTTOM_UP),
                  .quarter_turns = extended.quarter_turns};
  for (std::size_t i = 0; i < texture.format.planes(texture.size).size(); ++i) {
    void* data = frame.planes[i];
    if (texture.memory == Memory::OpenGl && data != nullptr)
      data = static_cast<ImpastoGlTexture*>(data)->handle();
    texture.planes[i] = {data, frame.pitches[i]};
  }
  return texture;
}

ImpastoStatus impasto_frame_measure(const ImpastoFrame* frame, size_t offsets[4], size_t* bytes) {
  return guarded([&] {
    constexpr std::size_t kMaxPitch = std::size_t{1} << 32;
    const Texture texture = texture_of(frame, "frame");
    std::array<std::size_t, 4> starts{};
    std::size_t end = 0;
    for (std::size_t i = 0; const Shape& shape : texture.format.planes(texture.size)) {
      const std::size_t row = shape[1] * shape[2] * size_of(texture.format.type);
      const std::size_t pitch = frame->pitches[i] != 0 ? frame->pitches[i] : row;
      if (pitch < row || pitch > kMaxPitch)
        throw Error(fmt::format("a pitch of {} bytes does not suit a row of {}", pitch, row));
      starts[i++] = end;
      end += pitch * shape[0];
    }
    *required(bytes, "bytes") = end;
    if (offsets != nullptr) std::ranges::copy(starts, offsets);
  });
}

ImpastoStatus impasto_gl_texture_register(const ImpastoDevice* device, uint32_t name, uint32_t target,
                                          ImpastoGlTexture** texture) {
  return create(texture, [&] { return GlTexture(*required(device, "device"), name, target); });
}

void impasto_gl_texture_release(ImpastoGlTexture* texture) { delete texture; }

ImpastoStatus impasto_gl_buffer_create(const ImpastoDevice* device, const ImpastoFrame* frame,
                                       ImpastoGlBuffer** buffer) {
  return create(buffer, [&] {
    const Texture like = texture_of(frame, "frame");
    return GlPixelBuffer(*required(device, "device"), like.format, like.size);
  });
}

ImpastoStatus impasto_gl_buffer_pack(ImpastoGlBuffer* buffer, uint32_t texture) {
  return guarded([&] { required(buffer, "buffer")->pack(texture); });
}

ImpastoStatus impasto_gl_buffer_unpack(ImpastoGlBuffer* buffer, uint32_t texture) {
  return guarded([&] { required(buffer, "buffer")->unpack(texture); });
}

ImpastoStatus impasto_gl_buffer_map(ImpastoGlBuffer* buffer, int waits, void** address) {
  return guarded([&] {
    GlPixelBuffer& pixels = *required(buffer, "buffer");
    *required(address, "address") = waits != 0 || pixels.is_ready() ? pixels.map().planes[0].data : nullptr;
  });
}

void impasto_gl_buffer_release(ImpastoGlBuffer* buffer) { delete buffer; }
