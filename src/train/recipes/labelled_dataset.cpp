#include "train/recipes/labelled_dataset.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "train/data/idx.h"
#include "train/data/image_dataset.h"

namespace impasto::train {
namespace {

namespace fs = std::filesystem;

constexpr double kHeldOutFraction = 0.1;
constexpr std::int64_t kMaxHeldOut = 10000;

/// Finds an IDX file such as "train-images-idx3-ubyte.gz". A file and its gzipped copy count as one.
std::optional<fs::path> find_idx(const fs::path& folder, bool is_test, std::string_view kind) {
  std::optional<fs::path> found;
  const auto plain = [](const fs::path& file) {
    const std::string name = lower_case(utf8(file.filename()));
    return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
  };
  for (const fs::path& file : files_in(folder)) {
    const std::string name = plain(file);
    const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    if (!has(kind) || !(has("idx") || has("ubyte")) || (has("t10k") || has("test")) != is_test) continue;
    if (found && plain(*found) != name)
      fail("both {} and {} could be the {}s; keep one set in the folder", utf8(*found), utf8(file), kind);
    found = found.value_or(file);
  }
  return found;
}

/// Reads one IDX set. Appends its labels to `all_labels`, and returns its pictures in NHWC order.
Tensor read_set(const fs::path& images, const std::optional<fs::path>& labels, std::vector<int>& all_labels) {
  if (!labels) fail("{} has no file of labels beside it", utf8(images));
  const auto pictures = std::make_shared<Tensor>(read_idx(images));
  const Tensor numbers = read_idx(*labels);
  Shape shape = pictures->shape();
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || (shape[3] != 1 && shape[3] != 3))
    fail("{} has the shape {}, which is not of grey or RGB pictures", utf8(images),
         to_string(pictures->shape()));
  if (numbers.count() != shape[0])
    fail("{} has {} labels for {} pictures", utf8(*labels), numbers.count(), shape[0]);
  std::ranges::copy(numbers.values<std::uint8_t>(), std::back_inserter(all_labels));
  return {DataType::UInt8, shape, {pictures, pictures->bytes().data()}};
}

LabelledDataset from_idx(const fs::path& folder, const fs::path& images, Notes& notes) {
  LabelledDataset data;
  const Tensor training = read_set(images, find_idx(folder, false, "label"), data.labels);
  const std::int64_t count = training.shape()[0];
  data.shape = sample_of(training, 0).shape();
  for (int label = 0, last = std::ranges::max(data.labels); label <= last; ++label)
    data.classes.push_back(std::to_string(label));

  Tensor test;
  if (const std::optional<fs::path> file = find_idx(folder, true, "image")) {
    test = read_set(*file, find_idx(folder, true, "label"), data.labels);
    if (sample_of(test, 0).shape() != data.shape)
      fail("{} has pictures of another size than {}", utf8(*file), utf8(images));
    for (std::int64_t i = 0; i < std::ssize(data.labels); ++i)
      (i < count ? data.split.training : data.split.held_out).push_back(i);
    notes.push_back(fmt::format("training on {} pictures; the {} of {} are only scored", count,
                                test.shape()[0], utf8(file->filename())));
  } else {
    data.split = {count, kHeldOutFraction, kMaxHeldOut, notes};
  }
  data.picture = [=](std::int64_t i) {
    return i < count ? sample_of(training, i) : sample_of(test, i - count);
  };
  return data;
}

bool is_grey(const Tensor& rgb) {
  const std::span levels = rgb.values<std::uint8_t>();
  for (std::size_t i = 0; i < levels.size(); i += 3) {
    if (levels[i] != levels[i + 1] || levels[i] != levels[i + 2]) return false;
  }
  return true;
}

/// Returns the size of the first readable picture if that is at most 64x64, and else 64x64.
Size default_size(const Paths& files) {
  constexpr std::int64_t kSide = 64;
  for (const fs::path& file : files) {
    try {
      const Size size = size_of_picture(read_rgb(file));
      return std::max(size.width, size.height) <= kSide ? size : Size{kSide, kSide};
    } catch (const Error&) {
      continue;  // `ImageDataset` reports the file later.
    }
  }
  return {kSide, kSide};
}

LabelledDataset from_folders(const fs::path& folder, std::optional<Size> size, int threads, Notes& notes) {
  LabelledDataset data;
  Paths files;
  std::map<fs::path, int> labels;
  for (const fs::path& inner : folders_in(folder)) {
    const Paths own = pictures_in(inner);
    for (const fs::path& file : own) labels[files.emplace_back(file)] = static_cast<int>(data.classes.size());
    if (!own.empty()) data.classes.push_back(utf8(inner.filename()));
  }
  if (data.classes.size() < 2)
    fail("{} has neither IDX files nor two folders of pictures, one for each class", utf8(folder));

  if (!size) size = default_size(files);
  const auto has_colour = std::make_shared<std::atomic<bool>>(false);
  const auto dataset = std::make_shared<ImageDataset>(
      files,
      [=](const fs::path& file) {
        Tensor picture = resized(read_rgb(file), *size);
        if (!is_grey(picture)) *has_colour = true;
        return picture;
      },
      threads, notes);
  for (std::int64_t i = 0; i < dataset->size(); ++i) data.labels.push_back(labels[dataset->file(i)]);
  data.picture = [=](std::int64_t i) { return (*dataset)[i]; };
  data.shape = {size->height, size->width, *has_colour ? 3 : 1};
  data.split = {dataset->size(), kHeldOutFraction, kMaxHeldOut, notes};
  return data;
}

}  // namespace

LabelledDataset read_labelled_dataset(const fs::path& folder, std::optional<Size> size, int threads,
                                      Notes& notes) {
  const std::optional<fs::path> images = find_idx(folder, false, "image");
  if (!images) return from_folders(folder, size, threads, notes);
  LabelledDataset data = from_idx(folder, *images, notes);
  if (size && *size != Size{data.shape[1], data.shape[0]})
    fail("the pictures of {} are {}x{}, and not {}x{}", utf8(*images), data.shape[1], data.shape[0],
         size->width, size->height);
  return data;
}

}  // namespace impasto::train
