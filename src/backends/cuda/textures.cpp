#include "backends/cuda/textures.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

// These declarations are those of cuda_gl_interop.h, which would make every build need OpenGL's headers.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" cudaError_t cudaGraphicsGLRegisterBuffer(cudaGraphicsResource_t* resource, unsigned buffer,
                                                    unsigned flags);
extern "C" cudaError_t cudaGraphicsGLRegisterImage(cudaGraphicsResource_t* resource, unsigned image,
                                                   unsigned target, unsigned flags);
// NOLINTEND(readability-identifier-naming)

namespace impasto::cuda {
namespace {

/// One slice of a CUDA array. An OpenGL texture stays mapped on the stream while this object lives.
class ArraySlice {
 public:
  ArraySlice(const PitchedMemory& rows, cudaStream_t stream)
      : depth_(rows.slice), mapped_(nullptr, {stream}) {
    if (rows.memory == Memory::CudaArray) {
      open(static_cast<cudaArray_t>(rows.handle));
      return;
    }
    auto* resource = static_cast<cudaGraphicsResource_t>(rows.handle);
    check(cudaGraphicsMapResources(1, &resource, stream), "taking over an OpenGL texture");
    mapped_.reset(resource);
    open(layer(0));
    // Each layer of an array texture is a separate CUDA array, whereas a 3D texture is a single one.
    if (extent_.depth == 0 && depth_ > 0) open(layer(std::exchange(depth_, 0)));
  }

  /// Fills in this slice as the source or the destination of a 3D copy.
  void describe(cudaArray_t& array, cudaPos& position, cudaExtent& extent) const {
    const std::size_t row_bytes = extent_.width * (format_.x + format_.y + format_.z + format_.w) / 8;
    const std::size_t rows = std::max<std::size_t>(extent_.height, 1);
    if (row_bytes != extent.width || rows != extent.height) {
      fail("a texture is described as {} rows of {} bytes, but it has {} of {}", extent.height, extent.width,
           rows, row_bytes);
    }
    if (depth_ >= std::max<std::size_t>(extent_.depth, 1)) fail("a texture has no slice {}", depth_);
    array = array_;
    position.z = depth_;
    extent.width = extent_.width;
  }

 private:
  struct Unmap {
    cudaStream_t stream;
    void operator()(cudaGraphicsResource_t resource) const {
      cudaGraphicsUnmapResources(1, &resource, stream);
    }
  };

  cudaArray_t layer(std::size_t index) const {
    cudaArray_t array = nullptr;
    check(cudaGraphicsSubResourceGetMappedArray(&array, mapped_.get(), index, 0),
          "finding a texture's slice");
    return array;
  }

  void open(cudaArray_t array) {
    array_ = array;
    check(cudaArrayGetInfo(&format_, &extent_, nullptr, array), "asking about a texture");
  }

  std::size_t depth_;
  std::unique_ptr<cudaGraphicsResource, Unmap> mapped_;
  cudaArray_t array_ = nullptr;
  cudaChannelFormatDesc format_{};
  cudaExtent extent_{};
};

/// Both sides are idle when the buffer changes hands, so the stream that orders those calls need not be a
/// queue's.
class RegisteredStorage final : public SharedStorage {
 public:
  RegisteredStorage(unsigned buffer, std::size_t bytes) {
    constexpr unsigned kStreamCopy = 0x88E2;
    gl::api().buffer_data(gl::kPixelPackBuffer, static_cast<std::ptrdiff_t>(bytes), nullptr, kStreamCopy);
    gl::check("allocating a pixel buffer");
    cudaGraphicsResource_t resource = nullptr;
    check(cudaGraphicsGLRegisterBuffer(&resource, buffer, cudaGraphicsRegisterFlagsNone),
          "opening an OpenGL buffer, which needs a current context on this GPU");
    registered_.reset(resource);
  }

  void* map() override {
    const GpuScope scope(gpu_);
    cudaGraphicsResource_t resource = registered_.get();
    check(cudaGraphicsMapResources(1, &resource, cudaStreamPerThread), "taking over an OpenGL buffer");
    mapped_.reset(resource);
    void* address = nullptr;
    std::size_t bytes = 0;
    check(cudaGraphicsResourceGetMappedPointer(&address, &bytes, resource), "finding an OpenGL buffer");
    check(cudaStreamSynchronize(cudaStreamPerThread), "taking over an OpenGL buffer");
    return address;
  }

  void unmap() override { mapped_.reset(); }

 private:
  static void unmap_resource(cudaGraphicsResource_t resource) {
    cudaGraphicsUnmapResources(1, &resource, cudaStreamPerThread);
  }

  int gpu_ = current_gpu();
  std::unique_ptr<cudaGraphicsResource, Release<cudaGraphicsUnregisterResource>> registered_{nullptr, {gpu_}};
  std::unique_ptr<cudaGraphicsResource, Release<unmap_resource>> mapped_{nullptr, {gpu_}};
};

}  // namespace

std::unique_ptr<SharedStorage> register_gl_storage(unsigned buffer, std::size_t bytes) {
  return std::make_unique<RegisteredStorage>(buffer, bytes);
}

void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count,
               cudaStream_t stream) {
  const auto pitch = [&](const PitchedMemory& rows) { return std::max(rows.pitch, bytes); };
  if (to.has_addresses() && from.has_addresses()) {
    const bool is_dense = count == 1 || (pitch(to) == bytes && pitch(from) == bytes);
    return check(is_dense ? cudaMemcpyAsync(to.handle, from.handle, bytes * count, cudaMemcpyDefault, stream)
                          : cudaMemcpy2DAsync(to.handle, pitch(to), from.handle, pitch(from), bytes, count,
                                              cudaMemcpyDefault, stream),
                 "copying");
  }
  cudaMemcpy3DParms copy{.extent = {bytes, count, 1}, .kind = cudaMemcpyDefault};
  const ArraySlice slice(to.has_addresses() ? from : to, stream);
  if (to.has_addresses()) {
    copy.dstPtr = {to.handle, pitch(to), bytes, count};
    slice.describe(copy.srcArray, copy.srcPos, copy.extent);
  } else {
    copy.srcPtr = {from.handle, pitch(from), bytes, count};
    slice.describe(copy.dstArray, copy.dstPos, copy.extent);
  }
  check(cudaMemcpy3DAsync(&copy, stream), "copying a texture");
}

std::shared_ptr<void> register_gl_texture(unsigned name, unsigned target) {
  cudaGraphicsResource_t resource = nullptr;
  check(cudaGraphicsGLRegisterImage(&resource, name, target, cudaGraphicsRegisterFlagsNone),
        "opening an OpenGL texture, which needs 1, 2 or 4 channels and a current context on this GPU");
  return {resource, Release<cudaGraphicsUnregisterResource>{current_gpu()}};
}

}  // namespace impasto::cuda
