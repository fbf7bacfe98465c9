// Tests frames that stay on the GPU, in the caller's memory and on the caller's stream.
#include <cuda_runtime_api.h>

#include "canvas.h"

namespace impasto {
namespace {

constexpr int kWidth = 40;
constexpr int kHeight = 24;
constexpr int kRowBytes = 4 * kWidth;
constexpr PixelFormat kRgbx{.layout = Layout::Rgba, .opaque = true};

class GpuTextures : public testing::Test {
 protected:
  void SetUp() override {
    const std::string refusal = refusal_of([&] { device_.emplace("cuda"); });
    if (!device_) GTEST_SKIP() << refusal;
    ASSERT_EQ(cudaStreamCreate(&stream_), cudaSuccess);
  }
  void TearDown() override {
    if (device_) cudaStreamDestroy(stream_);
  }

  Queue queue() const { return {*device_, stream_}; }
  cudaStream_t stream() const { return stream_; }

  /// Allocates an RGBA8 CUDA array, which is 2D if `depth` is 0.
  static std::shared_ptr<cudaArray> make_array(std::size_t depth = 0, unsigned flags = 0) {
    const cudaChannelFormatDesc format{8, 8, 8, 8, cudaChannelFormatKindUnsigned};
    cudaArray_t array = nullptr;
    EXPECT_EQ(cudaMalloc3DArray(&array, &format, {kWidth, kHeight, depth}, flags), cudaSuccess);
    return {array, cudaFreeArray};
  }

 private:
  std::optional<Device> device_;
  cudaStream_t stream_ = nullptr;
};

TEST_F(GpuTextures, APitchedBufferToAnArrayInStreamOrder) {
  void* buffer = nullptr;
  std::size_t pitch = 0;
  ASSERT_EQ(cudaMallocPitch(&buffer, &pitch, kRowBytes, kHeight), cudaSuccess);
  const std::shared_ptr<void> owner(buffer, cudaFree);
  const std::shared_ptr<cudaArray> array = make_array();
  const Texture frame{kRgbx, {kWidth, kHeight}, {Plane{buffer, pitch}}, Memory::Device};
  const Texture result{kRgbx, {kWidth, kHeight}, {Plane{array.get()}}, Memory::CudaArray};

  for (const std::int64_t tile_side : {0, 16}) {
    FrameSession session(times(2), queue(), {}, {.tile_side = tile_side});
    for (const int value : {10, 50, 100}) {
      // Only the stream's order synchronises these three operations.
      cudaMemset2DAsync(buffer, pitch, value, kRowBytes, kHeight, stream());
      session.enqueue(frame, result);
      std::vector<std::uint8_t> pixels(std::size_t{kRowBytes} * kHeight);
      cudaMemcpy2DFromArrayAsync(pixels.data(), kRowBytes, array.get(), 0, 0, kRowBytes, kHeight,
                                 cudaMemcpyDeviceToHost, stream());
      ASSERT_EQ(cudaStreamSynchronize(stream()), cudaSuccess);
      EXPECT_EQ(std::ranges::count(pixels, 2 * value), 3 * kWidth * kHeight);
      EXPECT_EQ(pixels.back(), 255);
    }
  }
}

TEST_F(GpuTextures, ConvertsEachSliceOfALayeredOr3dArray) {
  constexpr int kSlices = 3;
  Tensor images(DataType::Float32, {kSlices, 4, kHeight, kWidth});
  for (std::int64_t i = 0; i < images.count(); ++i)
    images.values<float>()[i] = static_cast<float>(i % 251) / 255;
  for (const unsigned flags : {unsigned{cudaArrayDefault}, unsigned{cudaArrayLayered}}) {
    const std::shared_ptr<cudaArray> array = make_array(kSlices, flags);
    Texture texture{{Layout::Rgba}, {kWidth, kHeight}, {Plane{array.get()}}, Memory::CudaArray, kSlices};
    const Queue work = queue();
    Converter converter(work);
    converter.to_textures(work.upload(images), {&texture, 1});
    EXPECT_THAT(doubles_of(work.read(converter.to_tensor({&texture, 1}))), near(doubles_of(images)));

    texture.slices = kSlices + 1;
    EXPECT_THAT(refusal_of([&] { converter.to_tensor({&texture, 1}); }), testing::HasSubstr("no slice 3"));
    texture.slices = 1;
    texture.format.type = DataType::UInt16;
    EXPECT_THAT(refusal_of([&] { converter.to_tensor({&texture, 1}); }),
                testing::HasSubstr("but it has 24 of 160"));
  }
}

}  // namespace
}  // namespace impasto
