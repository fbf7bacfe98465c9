#include "backends/vulkan/device/gl_storage.h"

#include "base/fail.h"

namespace impasto::vulkan {
namespace {

/// The memory is always addressable, and the queue takes it over for each batch that copies it.
class ExportedStorage final : public SharedStorage {
 public:
  ExportedStorage(Allocator& allocator, std::size_t bytes)
      : memory_(allocator.allocate(MemoryKind::Exported, bytes)) {
    constexpr unsigned kOpaqueFd = 0x9586;
    const auto [fd, exported_bytes] = allocator.export_fd(*memory_);
    gl::api().import_memory_fd(imported_.name(), exported_bytes, kOpaqueFd, fd);
    gl::api().buffer_storage_mem(gl::kPixelPackBuffer, static_cast<std::ptrdiff_t>(bytes), imported_.name(),
                                 0);
    gl::check("importing Vulkan's memory");
  }

  void* map() override { return memory_->data(); }
  void unmap() override {}

 private:
  std::unique_ptr<Allocation> memory_;
  gl::Object imported_{gl::api().create_memory_objects, gl::api().delete_memory_objects};
};

/// An opaque handle means something only to the driver that made it, on the same GPU.
bool is_current_in_gl(const Gpu& gpu) {
  constexpr unsigned kDeviceUuid = 0x9597;
  constexpr unsigned kDriverUuid = 0x9598;
  Gpu::Uuid device{};
  Gpu::Uuid driver{};
  gl::api().get_indexed_bytes(kDeviceUuid, 0, device.data());
  gl::api().get_bytes(kDriverUuid, driver.data());
  return device == gpu.device_uuid && driver == gpu.driver_uuid;
}

}  // namespace

std::unique_ptr<SharedStorage> export_gl_storage(Context& context, std::size_t bytes) {
  const Gpu& gpu = context.device->gpu();
  if (!context.allocator->can_export())
    fail("{} cannot export memory with VK_KHR_external_memory_fd", gpu.properties.deviceName);
  if (!gl::has_extension("GL_EXT_memory_object_fd")) fail("OpenGL lacks GL_EXT_memory_object_fd");
  if (!is_current_in_gl(gpu)) fail("OpenGL does not use {} and its driver", gpu.properties.deviceName);
  return std::make_unique<ExportedStorage>(*context.allocator, bytes);
}

}  // namespace impasto::vulkan
