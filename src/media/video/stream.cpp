#include "media/video/stream.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/shape.h"
#include "impasto/operators.h"
#include "platform/thread_pool.h"

namespace impasto::video {
namespace {

/// Lays a frame out in the block that `take(bytes)` gives, as its owner and its address.
template <class Take>
Frame lay_out_frame(const Texture& like, Memory memory, std::size_t alignment, const Take& take) {
  Frame frame{like};
  frame.texture.memory = memory;
  const std::vector<Shape> shapes = like.format.planes(like.size);
  // The slack aligns the start, and covers encoders that read past the end.
  std::size_t bytes = 2 * alignment;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    frame.texture.planes[i].pitch =
        round_up(shapes[i][1] * shapes[i][2] * size_of(like.format.type), alignment);
    bytes += frame.texture.planes[i].pitch * shapes[i][0];
  }
  auto [owner, next] = take(static_cast<std::int64_t>(bytes));
  next += (alignment - reinterpret_cast<std::uintptr_t>(next) % alignment) % alignment;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    frame.texture.planes[i].data = next;
    next += frame.texture.planes[i].pitch * shapes[i][0];
  }
  frame.memory = owner;
  return frame;
}

}  // namespace

Frame FramePool::allocate(const Texture& like, std::size_t alignment) const {
  return lay_out_frame(like, Memory::Host, alignment, [&](std::int64_t bytes) {
    const std::shared_ptr<Tensor> block = host_buffers_.take(
        bytes, [&] { return std::make_unique<Tensor>(device_.host_tensor(DataType::UInt8, {bytes})); });
    return std::pair(block, block->bytes().data());
  });
}

Frame FramePool::allocate_on_device(const Texture& like) const {
  return lay_out_frame(like, Memory::Device, 1, [&](std::int64_t bytes) {
    const std::shared_ptr<DeviceTensor> block = device_buffers_.take(
        bytes, [&] { return std::make_unique<DeviceTensor>(device_, DataType::UInt8, Shape{bytes}); });
    return std::pair(block, static_cast<std::byte*>(block->data()));
  });
}

std::size_t dense_bytes(const Texture& texture) {
  std::size_t bytes = 0;
  for (const Shape& shape : texture.format.planes(texture.size))
    bytes += element_count(shape) * size_of(texture.format.type);
  return bytes;
}

void check_frame_size(Size size) {
  constexpr std::int64_t kMaxMegapixels = 250;
  if (size.width < 1 || size.height < 1 || size.width > kMaxMegapixels * 1'000'000 / size.height)
    fail("its size, {}x{}, is not from 1 pixel to the limit of {} megapixels", size.width, size.height,
         kMaxMegapixels);
}

void check_quality(const VideoOptions& options) {
  if (options.quality && (*options.quality < 0 || *options.quality > 100))
    fail("a quality is from 0 to 100, not {}", *options.quality);
}

Rational rational_rate(double rate) {
  constexpr double kMinRate = 0.001;
  constexpr double kMaxRate = 10000;
  if (!(rate >= kMinRate && rate <= kMaxRate))
    fail("a frame rate is from {} to {}, not {}", kMinRate, kMaxRate, rate);
  const auto ntsc = static_cast<int>(std::lround(rate * 1.001));
  if (ntsc % 6 == 0 && ntsc > 0 && std::abs(rate - ntsc / 1.001) < 0.005) return {ntsc * 1000, 1001};
  const auto thousandths = static_cast<int>(std::lround(rate * 1000));
  const int common = std::gcd(thousandths, 1000);
  return {thousandths / common, 1000 / common};
}

int thread_count(const VideoOptions& options) {
  return options.threads > 0 ? options.threads : available_cores();
}

void bake_rotation(Texture& frame, StreamInfo& stream) {
  if (frame.quarter_turns % 2 != 0 && stream.sample_aspect_ratio.numerator > 0)
    std::swap(stream.sample_aspect_ratio.numerator, stream.sample_aspect_ratio.denominator);
  if (frame.quarter_turns != 0 || frame.bottom_up) stream.field_order = FieldOrder::Progressive;
  frame = {frame.format, frame.upright_size()};
}

Matrix default_matrix(Size size) {
  return size.width > 1024 || size.height > 576 ? Matrix::Bt709 : Matrix::Bt601;
}

std::string_view name_of(Matrix matrix) {
  return std::array{"BT.601", "BT.709", "BT.2020"}[static_cast<int>(matrix)];
}

void Notes::add(const std::string& text, const std::string& option) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(notes_, text, &Note::text) == 0) notes_.push_back({text, option});
}

std::vector<Note> Notes::all() const {
  const std::scoped_lock lock(mutex_);
  return notes_;
}

Matrix choose_matrix(std::optional<Matrix> stated, Size size, const VideoOptions& options, Notes& notes) {
  if (options.matrix || stated) return options.matrix ? *options.matrix : *stated;
  notes.add(fmt::format("assumed that the video's colours are {}", name_of(default_matrix(size))), "matrix");
  return default_matrix(size);
}

Model identity_model() {
  ModelBuilder builder;
  const Shape shape{1, 3, TensorInfo::kAnySize, TensorInfo::kAnySize};
  builder.output("y", builder.add("Identity", {builder.input("x", DataType::Float32, shape)}));
  return builder.build();
}

Texture default_yuv420_frame(Size size) {
  return {{.layout = Layout::Yuv, .limited = true, .matrix = default_matrix(size)}, size};
}

}  // namespace impasto::video
