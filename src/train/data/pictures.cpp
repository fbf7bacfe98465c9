#include "train/data/pictures.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "impasto/media.h"
#include "impasto/operators.h"
#include "impasto/session.h"
#include "platform/file_system.h"

namespace impasto::train {
namespace {

namespace fs = std::filesystem;

Paths entries_in(const fs::path& folder, bool wants_folders) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail("cannot read the folder {}: {}", utf8(folder), error.message());
  Paths paths;
  for (const fs::directory_entry& entry : entries) {
    if (!utf8(entry.path().filename()).starts_with('.') && entry.is_directory(error) == wants_folders)
      paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

template <class Sample>
void composite_on_white(const Tensor& picture, std::span<std::uint8_t> rgb) {
  constexpr float kMaxValue = std::numeric_limits<Sample>::max();
  const std::int64_t channels = picture.shape()[2];
  const Sample* pixel = picture.values<Sample>().data();
  for (std::size_t i = 0; i < rgb.size(); pixel += channels) {
    const float alpha = channels % 2 == 0 ? pixel[channels - 1] / kMaxValue : 1;
    for (int colour = 0; colour < 3; ++colour)
      rgb[i++] = static_cast<std::uint8_t>(
          std::lrint(255 * std::lerp(1.0F, pixel[channels < 3 ? 0 : colour] / kMaxValue, alpha)));
  }
}

/// The two source pixels that one pixel of a crop interpolates between, along one axis.
struct BilinearTaps {
  static constexpr int kOne = 256;  ///< The fixed-point weight that stands for 1.

  std::int64_t first;  ///< The offset of the first pixel, in elements.
  std::int64_t second;
  int weight;  ///< The weight of the second pixel, from 0 to `kOne`.
};

std::vector<BilinearTaps> bilinear_taps(double start, double step, bool reverses, std::int64_t count,
                                        std::int64_t extent, std::int64_t stride) {
  std::vector<BilinearTaps> all(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double position =
        std::clamp(start + (static_cast<double>(i) + 0.5) * step - 0.5, 0.0, static_cast<double>(extent - 1));
    const auto first = static_cast<std::int64_t>(position);
    all[reverses ? count - 1 - i : i] = {
        first * stride, std::min(first + 1, extent - 1) * stride,
        static_cast<int>((position - static_cast<double>(first)) * BilinearTaps::kOne)};
  }
  return all;
}

/// Resizes by `factor`, but keeps each side at least `min_side` long.
Tensor scaled(const Tensor& picture, double factor, std::int64_t min_side) {
  const auto side = [&](int axis) {
    return std::max<std::int64_t>(std::llround(static_cast<double>(picture.shape()[axis]) * factor),
                                  min_side);
  };
  return resized(picture, {side(1), side(0)});
}

}  // namespace

Paths files_in(const fs::path& folder) { return entries_in(folder, false); }
Paths folders_in(const fs::path& folder) { return entries_in(folder, true); }

Paths pictures_in(const fs::path& folder) {
  Paths files = files_in(folder);
  std::erase_if(files, [](const fs::path& file) {
    const fs::path kind = file.stem().extension();  // A run's own reports must not become its data.
    return !has_picture_ending(file) || kind == ".loss" || kind == ".samples";
  });
  for (const fs::path& inner : folders_in(folder)) {
    if (!is_link(inner)) std::ranges::copy(pictures_in(inner), std::back_inserter(files));
  }
  return files;
}

Tensor part_of(const Tensor& whole, std::int64_t first, const Shape& shape) {
  const auto owner = std::make_shared<Tensor>(whole);
  return {
      whole.type(), shape, {owner, owner->bytes().data() + owner->bytes().size() / whole.count() * first}};
}

Tensor sample_of(const Tensor& batch, std::int64_t index) {
  return part_of(batch, batch.count() / batch.shape()[0] * index,
                 {batch.shape().begin() + 1, batch.shape().end()});
}

Tensor read_rgb(const fs::path& file) {
  Tensor picture = read_picture(file).pixels;
  if (picture.type() == DataType::UInt8 && picture.shape()[2] == 3) return picture;
  Tensor rgb(DataType::UInt8, {picture.shape()[0], picture.shape()[1], 3});
  (picture.type() == DataType::UInt8
       ? composite_on_white<std::uint8_t>
       : composite_on_white<std::uint16_t>)(picture, rgb.values<std::uint8_t>());
  return rgb;
}

Tensor resized(const Tensor& picture, Size size) {
  constexpr std::size_t kMemory = 256 << 20;
  if (size == size_of_picture(picture)) return picture;
  ModelBuilder graph;
  const std::string levels = graph.add("Cast", {graph.input("picture", DataType::UInt8, picture.shape())},
                                       {{"to", DataType::Float32}});
  const std::string sizes = graph.constant(Tensor::integers({size.height, size.width, picture.shape()[2]}));
  const std::string smooth = graph.add("Resize", {levels, "", "", sizes},
                                       {{"mode", "cubic"}, {"antialias", 1}, {"cubic_coeff_a", -0.5}});
  const std::string bounded = graph.add(
      "Clip", {smooth, graph.constant(Tensor::floats({}, {0})), graph.constant(Tensor::floats({}, {255}))});
  graph.output("result", graph.add("Cast", {graph.add("Round", {bounded})}, {{"to", DataType::UInt8}}));
  return Session(graph.build(), Device("cpu", 1), {.memory_limit = kMemory}).run({{"picture", picture}})[0];
}

Tensor limited(const Tensor& picture, double max_pixels, std::int64_t min_side) {
  const auto [width, height] = size_of_picture(picture);
  return scaled(picture, std::min(1.0, std::sqrt(max_pixels / static_cast<double>(width * height))),
                min_side);
}

void require_side(const Tensor& picture, std::int64_t side, const fs::path& file) {
  const auto [width, height] = size_of_picture(picture);
  if (std::min(width, height) < side)
    fail("{} is {}x{}, and a sample needs {} pixels a side", utf8(file), width, height, side);
}

Tensor fitted(const Tensor& picture, std::int64_t short_side, const fs::path& file) {
  constexpr std::int64_t kMaxAspectRatio = 32;
  const auto [shorter, longer] = std::minmax({picture.shape()[0], picture.shape()[1]});
  if (longer > kMaxAspectRatio * shorter)
    fail("{} is more than {} times as long as it is wide", utf8(file), kMaxAspectRatio);
  return scaled(picture, static_cast<double>(short_side) / static_cast<double>(shorter), short_side);
}

Crop Crop::centred(Size picture, std::int64_t side, double step) {
  const auto start = [&](std::int64_t extent) {
    return std::floor((static_cast<double>(extent) - static_cast<double>(side) * step) / 2);
  };
  return {start(picture.width), start(picture.height), step};
}

Crop Crop::random(Size picture, std::int64_t side, double step, Rng& rng) {
  const auto start = [&](std::int64_t extent) {
    return std::floor(rng.uniform(0, static_cast<double>(extent + 1) - static_cast<double>(side) * step));
  };
  return {start(picture.width), start(picture.height), step};
}

void extract_crop(const Tensor& picture, const Crop& crop, Tensor& sample) {
  constexpr int kOne = BilinearTaps::kOne;
  const Shape& shape = picture.shape();
  const std::int64_t channels = sample.shape()[2];
  std::vector rows =
      bilinear_taps(crop.top, crop.step, crop.flips, sample.shape()[0], shape[0], shape[1] * shape[2]);
  std::vector columns =
      bilinear_taps(crop.left, crop.step, crop.mirrors, sample.shape()[1], shape[1], shape[2]);
  if (crop.transposes) std::swap(rows, columns);
  std::uint8_t* to = sample.values<std::uint8_t>().data();
  for (const BilinearTaps row : rows) {
    const std::uint8_t* above = picture.values<std::uint8_t>().data() + row.first;
    const std::uint8_t* below = above - row.first + row.second;
    for (const BilinearTaps column : columns) {
      const auto across = [&](const std::uint8_t* line) {
        return line[column.first] * (kOne - column.weight) + line[column.second] * column.weight;
      };
      for (std::int64_t c = 0; c < channels; ++c) {
        *to++ = (row.weight | column.weight) == 0 ? above[column.first + c]
                                                  : (across(above + c) * (kOne - row.weight) +
                                                     across(below + c) * row.weight + kOne * kOne / 2) /
                                                        (kOne * kOne);
      }
    }
  }
}

}  // namespace impasto::train
