// Motion-compensated frame interpolation. The motion comes from a renderer's motion vectors or from
// coarse-to-fine optical flow. The kernels are in backends/builtins.
#include <cmath>
#include <utility>

#include "backends/builtins/builtins.h"
#include "base/elements.h"
#include "base/fail.h"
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

/// The motion between the last two marked frames.
struct FlowPair {
  DeviceTensor earlier;  ///< The guides of the earlier frame.
  DeviceTensor later;    ///< The guides of the later frame, which have the same size.
  /// The factor from the motion vectors to the total displacement between the two frames.
  double frames = 0;
};

}  // namespace

struct Interpolator::State {
  explicit State(const Queue& given)
      : queue(given),
        motion(make_converter(queue, "rg")),
        depth(make_converter(queue, "r")),
        colours(make_converter(queue, "rgba")) {}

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

  Queue queue;
  Converter motion;
  Converter depth;
  Converter colours;
  std::optional<Converter> grey;
  // The last marked frame has either guides or a pyramid, depending on which `mark` was called.
  std::optional<DeviceTensor> last_guides;
  std::vector<DeviceTensor> pyramid;

  std::optional<FlowPair> pending;
  std::optional<FlowPair> current;
  std::vector<DeviceTensor> results;  ///< The last two results, the earlier one first.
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
                        ? FlowPair{*before, now, static_cast<double>(frames)}
                        : FlowPair{now, now};
  return now.writer();
}

Fence Interpolator::mark(const Texture& frame) {
  const std::vector<DeviceTensor> now = state_->read_pyramid(frame);
  std::vector<DeviceTensor> before = std::exchange(state_->pyramid, now);
  if (before.empty() || before[0].shape() != now[0].shape()) before = now;
  state_->last_guides.reset();
  state_->pending = {state_->flow(before, now, 1), state_->flow(now, before, -1), 1};
  return now[0].writer();
}

Fence Interpolator::add(const Texture& result) {
  if (!state_->pending) fail("mark a frame before adding its result");
  const DeviceTensor picture = state_->colours.to_tensor({&result, 1});
  std::vector<DeviceTensor>& results = state_->results;
  results = {results.empty() ? picture : results.back(), picture};
  state_->current = std::exchange(state_->pending, std::nullopt);
  return picture.writer();
}

Fence Interpolator::draw(double position, const Texture& target) {
  if (!state_->current) fail("there is nothing to draw yet; add a result first");
  if (std::isnan(position)) fail("a position cannot be NaN");
  position = std::clamp(position, 0.0, 1.0);
  const FlowPair& flows = *state_->current;
  const std::vector<DeviceTensor>& results = state_->results;
  const auto key = [&](const DeviceTensor& picture, const DeviceTensor& guides, double travel) {
    return KeyFrame{image_of<Rgba>(picture), image_of<Guide>(guides),
                    static_cast<float>(travel * flows.frames)};
  };
  const DeviceTensor frame = state_->compute<Rgba>(
      size_in(results[1]), {results[0], results[1], flows.earlier, flows.later}, [&](Image<Rgba> to) {
        return InterpolateFrame{key(results[0], flows.earlier, position),
                                key(results[1], flows.later, position - 1), static_cast<float>(position), to};
      });
  return state_->colours.to_textures(frame, {&target, 1});
}

}  // namespace impasto
