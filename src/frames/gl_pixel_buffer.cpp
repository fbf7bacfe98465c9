#include <algorithm>
#include <utility>

#include "backends/opengl.h"
#include "base/fail.h"
#include "impasto/opengl.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

constexpr unsigned kGlTexture2d = 0x0DE1;

/// OpenGL's `format` and `type` of a pixel transfer.
struct TransferFormat {
  unsigned channels = 0;
  unsigned type = 0;
};

TransferFormat transfer_format_of(const PixelFormat& format) {
  const unsigned type = format.type == DataType::UInt8     ? 0x1401   // GL_UNSIGNED_BYTE
                        : format.type == DataType::UInt16  ? 0x1403   // GL_UNSIGNED_SHORT
                        : format.type == DataType::Float16 ? 0x140B   // GL_HALF_FLOAT
                                                           : 0x1406;  // GL_FLOAT
  switch (format.layout) {
    case Layout::Grey: return {0x1903, type};  // GL_RED
    case Layout::GreyAlpha:
    case Layout::Rg: return {0x8227, type};           // GL_RG
    case Layout::Rgb: return {0x1907, type};          // GL_RGB
    case Layout::Rgba: return {0x1908, type};         // GL_RGBA
    case Layout::Bgra: return {0x80E1, type};         // GL_BGRA
    case Layout::Rgb10A2: return {0x1908, 0x8368};    // GL_RGBA, GL_UNSIGNED_INT_2_10_10_10_REV
    case Layout::R11G11B10: return {0x1907, 0x8C3B};  // GL_RGB, GL_UNSIGNED_INT_10F_11F_11F_REV
    default: fail("an OpenGL pixel buffer holds one plane, and no planar or YUV format");
  }
}

/// The names of the state that governs one direction of pixel transfers.
struct TransferDirection {
  unsigned target;
  unsigned binding;
  unsigned row_length;  ///< The skipped rows, the skipped pixels and the alignment have the next three names.
};
constexpr TransferDirection kPack{gl::kPixelPackBuffer, 0x88ED, 0x0D02};
constexpr TransferDirection kUnpack{gl::kPixelUnpackBuffer, 0x88EF, 0x0CF2};

/// Binds a buffer of tightly packed rows and a texture, and restores the application's state at its end.
class TransferScope {
 public:
  TransferScope(const TransferDirection& direction, unsigned buffer, unsigned texture)
      : direction_(direction) {
    constexpr unsigned kTextureBinding = 0x8069;
    gl::require_context();
    saved_ = {static_cast<unsigned>(gl::integer(direction.binding)),
              static_cast<unsigned>(gl::integer(kTextureBinding))};
    for (unsigned i = 0; i < saved_.store.size(); ++i)
      saved_.store[i] = gl::integer(direction.row_length + i);
    apply({buffer, texture});
  }
  TransferScope(const TransferScope&) = delete;
  TransferScope& operator=(const TransferScope&) = delete;
  ~TransferScope() { apply(saved_); }

 private:
  struct Bindings {
    unsigned buffer = 0;
    unsigned texture = 0;
    std::array<int, 4> store{0, 0, 0, 1};
  };

  void apply(const Bindings& bindings) const {
    api_.bind_buffer(direction_.target, bindings.buffer);
    api_.bind_texture(kGlTexture2d, bindings.texture);
    for (unsigned i = 0; i < bindings.store.size(); ++i)
      api_.pixel_store(direction_.row_length + i, bindings.store[i]);
  }

  const gl::Functions& api_ = gl::api();
  TransferDirection direction_;
  Bindings saved_;
};

Size size_of_bound_texture() {
  constexpr unsigned kWidth = 0x1000;
  constexpr unsigned kHeight = 0x1001;
  int width = 0;
  int height = 0;
  gl::api().get_level_parameter(kGlTexture2d, 0, kWidth, &width);
  gl::api().get_level_parameter(kGlTexture2d, 0, kHeight, &height);
  return {width, height};
}

}  // namespace

class GlPixelBuffer::State {
 public:
  State(const Device& device, GlInterop& interop, const PixelFormat& format, Size size)
      : device_(device), view_{format, size, {}, Memory::Device}, transfer_(transfer_format_of(format)) {
    const TransferScope scope(kPack, buffer_.name(), 0);
    storage_ =
        interop.share_storage(buffer_.name(), element_count(format.planes(size)[0]) * size_of(format.type));
  }

  void pack(unsigned texture) {
    copy(kPack, texture,
         [&] { gl::api().get_tex_image(kGlTexture2d, 0, transfer_.channels, transfer_.type, nullptr); });
  }

  void unpack(unsigned texture) {
    copy(kUnpack, texture, [&] {
      gl::api().tex_sub_image(kGlTexture2d, 0, 0, 0, static_cast<int>(view_.size.width),
                              static_cast<int>(view_.size.height), transfer_.channels, transfer_.type,
                              nullptr);
    });
  }

  /// Returns whether OpenGL's copies have ended within this time.
  bool wait(std::uint64_t nanoseconds) const {
    constexpr unsigned kTimeoutExpired = 0x911B;
    if (!copied_) return true;
    gl::require_context();
    const unsigned outcome = gl::api().client_wait_sync(copied_.get(), 0, nanoseconds);
    gl::check("waiting for a copy");
    return outcome != kTimeoutExpired;
  }

  const Texture& map() {
    constexpr std::uint64_t kSecond = 1'000'000'000;
    while (!wait(kSecond)) {
    }
    copied_.reset();
    if (address() == nullptr) address() = storage_->map();
    return view_;
  }

  /// Sends pixels from the device through a texture and back to the device. A second round shows stale
  /// caches.
  static void test(const Device& device, GlInterop& interop) {
    constexpr int kSide = 64;
    constexpr int kRgba8 = 0x8058;
    State sent(device, interop, {Layout::Rgba}, {kSide, kSide});
    State received(device, interop, {Layout::Rgba}, {kSide, kSide});
    const gl::Object texture(gl::api().gen_textures, gl::api().delete_textures);
    const TransferScope scope(kUnpack, 0, texture.name());
    gl::api().tex_image(kGlTexture2d, 0, kRgba8, kSide, kSide, 0, sent.transfer_.channels,
                        sent.transfer_.type, nullptr);
    const Queue queue(device);
    const auto copy_on_device = [&](PitchedMemory to, PitchedMemory from) {
      Internals::commands(queue).copy_rows(to, from, std::size_t{4} * kSide, kSide);
      Internals::commands(queue).finish();
    };
    Tensor pixels(DataType::UInt8, {kSide, kSide, 4});
    const Tensor echo(DataType::UInt8, {kSide, kSide, 4});
    for (int round = 0, next = 0; round < 2; ++round) {
      std::ranges::generate(pixels.values<std::uint8_t>(), [&] { return ++next % 251; });
      copy_on_device({Memory::Device, sent.map().planes[0].data}, dense_rows(pixels));
      sent.unpack(texture.name());
      received.pack(texture.name());
      copy_on_device(dense_rows(echo), {Memory::Device, received.map().planes[0].data});
      if (!std::ranges::equal(pixels.bytes(), echo.bytes()))
        fail("pixels that {} shares with OpenGL arrive changed; update the driver", device.name());
    }
  }

 private:
  /// The device's address is null while OpenGL has the buffer.
  void*& address() { return view_.planes[0].data; }

  template <class Command>
  void copy(const TransferDirection& direction, unsigned texture, const Command& command) {
    constexpr unsigned kCommandsComplete = 0x9117;
    if (std::exchange(address(), nullptr) != nullptr) storage_->unmap();
    const TransferScope scope(direction, buffer_.name(), texture);
    gl::check("binding a 2D texture");
    if (const Size size = size_of_bound_texture(); size != view_.size)
      fail("the OpenGL texture is {}x{}, and its pixel buffer {}x{}", size.width, size.height,
           view_.size.width, view_.size.height);
    command();
    copied_.reset(gl::api().fence_sync(kCommandsComplete, 0));
    gl::api().flush();
    gl::check("copying a texture");
  }

  Device device_;
  Texture view_;
  TransferFormat transfer_;
  gl::Object buffer_{gl::api().gen_buffers, gl::api().delete_buffers};
  std::unique_ptr<SharedStorage> storage_;
  std::unique_ptr<void, void (*)(void*)> copied_{nullptr,
                                                 gl::api().delete_sync};  ///< The fence of the last copy.
};

GlPixelBuffer::GlPixelBuffer(const Device& device, const PixelFormat& format, Size size) {
  auto* interop = dynamic_cast<GlInterop*>(&Internals::backend(device));
  if (interop == nullptr) fail("the device {} cannot share memory with OpenGL", device.name());
  if (std::atomic<bool>& is_tested = Internals::state(device).has_passed_gl_test; !is_tested) {
    State::test(device, *interop);
    is_tested = true;
  }
  state_ = std::make_unique<State>(device, *interop, format, size);
}

GlPixelBuffer::GlPixelBuffer(GlPixelBuffer&& other) noexcept = default;
GlPixelBuffer& GlPixelBuffer::operator=(GlPixelBuffer&& other) noexcept = default;
GlPixelBuffer::~GlPixelBuffer() = default;

void GlPixelBuffer::pack(unsigned texture) { state_->pack(texture); }
void GlPixelBuffer::unpack(unsigned texture) { state_->unpack(texture); }
bool GlPixelBuffer::is_ready() const { return state_->wait(0); }
Texture GlPixelBuffer::map() { return state_->map(); }

}  // namespace impasto
