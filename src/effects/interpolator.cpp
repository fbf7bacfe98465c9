// Motion-compensated frame interpolation. The motion comes from a renderer's motion vectors or from
// coarse-to-fine optical flow. The kernels are in backends/builtins.
#include <cmath>
#include <utility>
#include <variant>

#include "backends/builtins/builtins.h"
#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/fail.h"
#include "effects/picture_store.h"
#include "frames/texture.h"
#include "impasto/effects.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

using namespace builtins;

/// Returns the size of an image, which in this file is a float32 NHWC tensor with a batch of 1.
Size size_in(const DeviceTensor& tensor) { return {tensor.shape()[2], tensor.shape()[1]}; }

template <class Pixel>
Image<Pixel> image_of(const DeviceTensor& tensor) {
  const auto [width, height] = size_in(tensor);
  return {static_cast<Pixel*>(tensor.data()), static_cast<int>(width), static_cast<int>(height)};
}

Converter make_converter(const Queue& queue, const std::string& channels, std::optional<Size> size = {}) {
  return Converter(queue, {.channels_last = true, .channels = channels, .size = size});
}

/// Returns the reduced size at which optical flow is estimated. Motion is smooth enough for that, and the
/// estimate costs hundreds of samples per pixel.
Size flow_size(Size frame) {
  constexpr double kMaxSide = 192;
  const double scale = std::min(1.0, kMaxSide / static_cast<double>(std::max(frame.width, frame.height)));
  const auto scaled = [&](std::int64_t side) {
    return std::max<std::int64_t>(1, std::llround(static_cast<double>(side) * scale));
  };
  return {scaled(frame.width), scaled(frame.height)};
}

/// The motion between the last two marked frames, as a renderer gave it.
struct GuidePair {
  DeviceTensor earlier;  ///< The guides of the earlier frame.
  DeviceTensor later;    ///< The guides of the later frame, which have the same size.
  /// The factor from the motion vectors to the total displacement between the two frames.
  double frames = 0;
};

/// The motion between the last two marked frames: guides, or the result of `MergeFlows`.
using Motion = std::variant<GuidePair, DeviceTensor>;

Point scale_between(Size from, Size to) {
  return {static_cast<float>(to.width) / static_cast<float>(from.width),
          static_cast<float>(to.height) / static_cast<float>(from.height)};
}

/// The warps of one interpolated frame.
struct Warps {
  DeviceTensor grid;
  int cell = 1;
  GuideSearch search;
  Arguments reads;  ///< The tensors that `search` points to.
};

}  // namespace

struct Interpolator::State {
  explicit State(const Queue& given)
      : queue(given),
        motion(make_converter(queue, "rg")),
        depth(make_converter(queue, "r")),
        pictures(queue) {}

  /// Allocates an image and queues a kernel with one work item per pixel. `make_body` takes the new image and
  /// returns the kernel's body.
  template <class Pixel, class MakeBody>
  DeviceTensor compute(Size size, Arguments reads, const MakeBody& make_body) const {
    constexpr std::size_t kChannelBytes = sizeof(float);
    DeviceTensor tensor(queue.device(), DataType::Float32,
                        {1, size.height, size.width, sizeof(Pixel) / kChannelBytes});
    const Image<Pixel> image = image_of<Pixel>(tensor);
    submit_kernel(queue, BuiltinLaunch{make_body(image), image.count()}, std::move(reads), {tensor});
    return tensor;
  }

  DeviceTensor read_guides(const Guides& given) {
    const DeviceTensor vectors = motion.to_tensor({&given.motion, 1});
    const DeviceTensor distances = given.depth ? depth.to_tensor({&*given.depth, 1}) : vectors;
    const Size size = size_in(vectors);
    DeviceTensor guides = compute<Guide>(size, {vectors, distances}, [&](Image<Guide> to) {
      const Point scale{static_cast<float>(given.motion_scale[0]), static_cast<float>(given.motion_scale[1])};
      return PackGuides{image_of<Point>(vectors).pixels, scale,
                        given.depth ? image_of<float>(distances).pixels : nullptr, to.pixels};
    });
    if (!given.depth || given.halo == 0) return guides;
    for (const Point direction : {Point{1, 0}, Point{0, 1}}) {
      guides = compute<Guide>(size, {guides}, [&](Image<Guide> to) {
        return DilateGuides{image_of<Guide>(guides), direction, given.halo, to.pixels};
      });
    }
    return guides;
  }

  /// Returns a grey image pyramid of the frame, with the finest level first.
  std::vector<DeviceTensor> read_pyramid(const Texture& frame) {
    constexpr std::int64_t kMinSide = 8;
    Size size = flow_size(frame.upright_size());
    if (pyramid.empty() || size_in(pyramid[0]) != size) grey = make_converter(queue, "y", size);
    std::vector levels{grey->to_tensor({&frame, 1})};
    while (std::min(size.width, size.height) >= 2 * kMinSide) {
      size = {size.width / 2, size.height / 2};
      const DeviceTensor finer = levels.back();
      levels.push_back(compute<float>(
          size, {finer}, [&](Image<float> to) { return Downsample{image_of<float>(finer), to}; }));
    }
    return levels;
  }

  DeviceTensor flow(const std::vector<DeviceTensor>& own, const std::vector<DeviceTensor>& other,
                    float direction) const {
    std::optional<DeviceTensor> coarse;
    for (std::size_t level = own.size(); level-- > 0;) {
      coarse = compute<Guide>(
          size_in(own[level]), {own[level], other[level], coarse.value_or(own[level])}, [&](Image<Guide> to) {
            return RefineFlow{image_of<float>(own[level]), image_of<float>(other[level]), direction,
                              coarse ? image_of<Guide>(*coarse) : Image<Guide>(), to.pixels};
          });
    }
    return *coarse;
  }

  DeviceTensor midpoint_flow(const std::vector<DeviceTensor>& earlier,
                             const std::vector<DeviceTensor>& later) const {
    const DeviceTensor from_earlier = flow(earlier, later, 1);
    const DeviceTensor from_later = flow(later, earlier, -1);
    return compute<Point>(size_in(later[0]), {earlier[0], later[0], from_earlier, from_later},
                          [&](Image<Point> to) {
                            return MergeFlows{image_of<float>(earlier[0]), image_of<float>(later[0]),
                                              image_of<Guide>(from_earlier), image_of<Guide>(from_later), to};
                          });
  }

  /// Queues a kernel that fills a grid for a frame, with cells of about `spacing` pixels.
  template <class MakeBody>
  Warps compute_grid(const StoredPicture& frame, float spacing, Arguments reads,
                     const MakeBody& make_body) const {
    const Size chroma = is_yuv(frame.format) ? frame.format.chroma : Size{1, 1};
    const auto multiple = static_cast<int>(std::max(chroma.width, chroma.height));
    const int cell = std::max(1, static_cast<int>(spacing) / multiple) * multiple;
    const Size points{divide_up(frame.size.width, cell) + 1, divide_up(frame.size.height, cell) + 1};
    return {compute<Warp>(points, std::move(reads),
                          [&](Image<Warp> to) { return make_body(WarpGrid{to, cell}); }),
            cell};
  }

  Warps find_warps(const GuidePair& guides, float position, const StoredPicture& frame) const {
    // The default halo widens everything to five pixels, so nothing slips between the grid's points.
    constexpr float kSpacing = 4;
    const auto key = [&](const DeviceTensor& own, double travel) {
      return KeyFrame{image_of<Guide>(own), static_cast<float>(travel * guides.frames)};
    };
    const GuideSearch search{key(guides.earlier, position), key(guides.later, position - 1),
                             scale_between(frame.size, size_in(guides.later)), position};
    const Arguments reads{guides.earlier, guides.later};
    Warps warps = compute_grid(frame, kSpacing / std::max(search.scale.x, search.scale.y), reads,
                               [&](WarpGrid grid) { return SearchGuides{search, grid}; });
    warps.search = search;
    warps.reads = reads;
    return warps;
  }

  Warps find_warps(const DeviceTensor& flow, float position, const StoredPicture& frame) const {
    const Point scale = scale_between(frame.size, size_in(flow));
    return compute_grid(frame, 1 / scale.x, {flow}, [&](WarpGrid grid) {
      return FollowFlow{image_of<Point>(flow), grid, scale, position};
    });
  }

  void draw_plane(const Warps& warps, const StoredPicture& frame, std::size_t index) const {
    const PixelFormat& format = frame.format;
    const Shape shape = format.planes(frame.size)[index];
    const Size subsampling = is_yuv(format) && (index == 1 || index == 2) ? format.chroma : Size{1, 1};
    const bool fills_alpha = format.opaque && has_alpha({format.layout}) && index + 1 == frame.planes.size();
    const InterpolatePlane kernel{.keys = {results[0].planes[index].data(), results[1].planes[index].data()},
                                  .frame = {static_cast<std::byte*>(frame.planes[index].data()),
                                            static_cast<int>(shape[1]), static_cast<int>(shape[0])},
                                  .grid = {image_of<Warp>(warps.grid), warps.cell},
                                  .search = warps.search,
                                  .subsampling = scale_between({1, 1}, subsampling),
                                  .channels = static_cast<int>(shape[2]),
                                  .sample_bytes = static_cast<int>(size_of(format.type)),
                                  .opaque = fills_alpha ? (1 << bits_of(format)) - 1 : 0};
    Arguments reads = warps.reads;
    reads.insert(reads.end(), {results[0].planes[index], results[1].planes[index], warps.grid});
    submit_kernel(
        queue,
        BuiltinLaunch{kernel, std::int64_t{kernel.grid.warps.width - 1} * (kernel.grid.warps.height - 1)},
        std::move(reads), {frame.planes[index]});
  }

  Queue queue;
  Converter motion;
  Converter depth;
  PictureStore pictures;
  std::optional<Converter> grey;
  // The last marked frame has either guides or a pyramid, depending on which `mark` was called.
  std::optional<DeviceTensor> last_guides;
  std::vector<DeviceTensor> pyramid;

  std::optional<Motion> pending;
  std::optional<Motion> current;
  std::vector<StoredPicture> results;  ///< The last two results, the earlier one first.
};

Interpolator::Interpolator(const Queue& queue) : state_(std::make_unique<State>(queue)) {}
Interpolator::Interpolator(Interpolator&& other) noexcept = default;
Interpolator& Interpolator::operator=(Interpolator&& other) noexcept = default;
Interpolator::~Interpolator() = default;

Fence Interpolator::mark(const Guides& guides, int frames) {
  constexpr int kMaxHalo = 64;
  if (!is_float(guides.motion.format.type) || guides.motion.format.layout < Layout::Rg)
    fail("motion needs two channels of half or float");
  if (guides.depth && guides.depth->upright_size() != guides.motion.upright_size())
    fail("the depth and the motion differ in size");
  if (guides.halo < 0 || guides.halo > kMaxHalo)
    fail("a halo is from 0 to {} pixels, not {}", kMaxHalo, guides.halo);
  if (frames < 0) fail("a frame cannot come {} frames after another", frames);
  const DeviceTensor now = state_->read_guides(guides);
  const std::optional<DeviceTensor> before = std::exchange(state_->last_guides, now);
  state_->pyramid.clear();
  state_->pending = before && before->shape() == now.shape()
                        ? GuidePair{*before, now, static_cast<double>(frames)}
                        : GuidePair{now, now};
  return now.writer();
}

Fence Interpolator::mark(const Texture& frame) {
  const std::vector<DeviceTensor> now = state_->read_pyramid(frame);
  std::vector<DeviceTensor> before = std::exchange(state_->pyramid, now);
  if (before.empty() || before[0].shape() != now[0].shape()) before = now;
  state_->last_guides.reset();
  state_->pending = state_->midpoint_flow(before, now);
  return now[0].writer();
}

Fence Interpolator::add(const Texture& result) {
  if (!state_->pending) fail("mark a frame before adding its result");
  const StoredPicture picture = state_->pictures.read(result);
  std::vector<StoredPicture>& results = state_->results;
  results = {results.empty() ? picture : state_->pictures.convert(results.back(), picture), picture};
  state_->current = std::exchange(state_->pending, std::nullopt);
  return picture.planes[0].writer();
}

Fence Interpolator::draw(double position, const Texture& target) {
  if (!state_->current) fail("there is nothing to draw yet; add a result first");
  if (std::isnan(position)) fail("a position cannot be NaN");
  const StoredPicture frame = state_->pictures.allocate(state_->results[1]);
  const auto clamped = static_cast<float>(std::clamp(position, 0.0, 1.0));
  const Warps warps = std::visit(
      [&](const auto& motion) { return state_->find_warps(motion, clamped, frame); }, *state_->current);
  for (std::size_t plane = 0; plane < frame.planes.size(); ++plane) state_->draw_plane(warps, frame, plane);
  return state_->pictures.write(frame, target);
}

}  // namespace impasto
