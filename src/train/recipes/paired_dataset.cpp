#include "train/recipes/paired_dataset.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace impasto::train {
namespace {

namespace fs = std::filesystem;

/// Returns the channels of `first` and then those of `second`. Each pixel of `first` is repeated `scale`
/// times along both axes.
Tensor interleaved(const Tensor& first, const Tensor& second, std::int64_t scale = 1) {
  const auto [width, height] = size_of_picture(second);
  Tensor pair(DataType::UInt8, {height, width, 6});
  std::byte* to = pair.bytes().data();
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      to = std::copy_n(&first.bytes()[(y / scale * first.shape()[1] + x / scale) * 3], 3, to);
      to = std::copy_n(&second.bytes()[(y * width + x) * 3], 3, to);
    }
  }
  return pair;
}

Tensor half_of(const Tensor& picture, int side, const fs::path& file) {
  const auto [width, height] = size_of_picture(picture);
  if (width % 2 != 0) fail("{} has an odd width, and is no pair side by side", utf8(file));
  Tensor half(DataType::UInt8, {height, width / 2, 3});
  extract_crop(picture, {.left = static_cast<double>(side * half.shape()[1])}, half);
  return half;
}

/// Returns whether the first few readable pictures are all twice as wide as high.
bool look_side_by_side(const Paths& files) {
  constexpr int kProbes = 5;
  int seen = 0;
  for (auto file = files.begin(); file != files.end() && seen < kProbes; ++file) {
    try {
      const auto [width, height] = size_of_picture(read_rgb(*file));
      if (width != 2 * height) return false;
      ++seen;
    } catch (const Error&) {
      continue;  // `ImageDataset` reports the file later.
    }
  }
  return seen > 0;
}

/// Returns the folder of inputs and the folder of targets, if the job has both.
std::optional<std::pair<fs::path, fs::path>> two_folders(const TrainingJob& job) {
  if (!job.targets.empty()) return {{job.data, job.targets}};
  if (job.pairs != TrainingJob::Pairs::Auto || is_clip(job.data)) return std::nullopt;
  std::map<std::string, fs::path> named;
  for (const fs::path& folder : folders_in(job.data)) named[lower_case(utf8(folder.filename()))] = folder;
  for (const auto& [first, second] : {std::pair("a", "b"),
                                      {"train_a", "train_b"},
                                      {"traina", "trainb"},
                                      {"input", "target"},
                                      {"inputs", "targets"},
                                      {"input", "output"},
                                      {"source", "target"}}) {
    if (named.contains(first) && named.contains(second)) return {{named[first], named[second]}};
  }
  const auto stems = [](const fs::path& folder) {
    Paths files = pictures_in(folder);
    for (fs::path& file : files) file = file.stem();
    return files;
  };
  if (named.size() == 2 && !stems(named.begin()->second).empty() &&
      stems(named.begin()->second) == stems(named.rbegin()->second)) {
    fail(
        "{} and {} look like pairs, but not which is the input; name that as the data, and the other with "
        "--targets",
        utf8(named.begin()->second), utf8(named.rbegin()->second));
  }
  return std::nullopt;
}

/// Finds the target of each input by its relative path, ignoring the extension and letter case.
class TargetIndex {
 public:
  TargetIndex(fs::path inputs, fs::path targets) : inputs_(std::move(inputs)), targets_(std::move(targets)) {
    for (const fs::path& file : required_pictures(targets_)) files_.emplace(key(file, targets_), file);
  }

  const fs::path& of(const fs::path& input) const {
    const std::size_t count = files_.count(key(input, inputs_));
    if (count != 1) fail("{} has {} pictures of its name in {}", utf8(input), count, utf8(targets_));
    return files_.find(key(input, inputs_))->second;
  }

 private:
  static std::string key(const fs::path& file, const fs::path& folder) {
    return lower_case(utf8(file.lexically_relative(folder).replace_extension()));
  }

  fs::path inputs_;
  fs::path targets_;
  std::multimap<std::string, fs::path> files_;
};

std::shared_ptr<const ImageDataset> read_next_frames(const TrainingJob& job, std::int64_t short_side) {
  const Paths clips = clips_in(job.data);
  if (clips.empty()) fail("next-frame learns from clips, and {} has none", utf8(job.data));
  const std::vector<ClipFrame> frames = sample_clips(clips, fitting(short_side), 2);
  std::vector<Tensor> pairs;
  for (std::size_t i = 1; i < frames.size(); ++i) {
    if (frames[i].number != frames[i - 1].number + 1) continue;
    const Tensor& first = frames[job.swaps ? i : i - 1].pixels;
    pairs.push_back(
        interleaved(first, resized(frames[job.swaps ? i - 1 : i].pixels, size_of_picture(first))));
  }
  return std::make_shared<ImageDataset>(pairs);
}

}  // namespace

PairedDataset read_paired_dataset(const TrainingJob& job, std::int64_t short_side, int threads,
                                  Notes& notes) {
  if (job.pairs == TrainingJob::Pairs::NextFrame) {
    if (!job.targets.empty()) fail("next-frame finds its targets in the clip, so it takes no others");
    notes.push_back(fmt::format("learning from each frame to the {}; run the model with --feedback 1",
                                job.swaps ? "one before" : "next"));
    return {read_next_frames(job, short_side)};
  }
  const auto pair = [short_side, swaps = job.swaps](const Tensor& first, const Tensor& second,
                                                    const fs::path& file) {
    const Tensor one = fitted(first, short_side, file);
    const Tensor other = resized(second, size_of_picture(one));
    return swaps ? interleaved(other, one) : interleaved(one, other);
  };
  if (const auto folders = two_folders(job)) {
    const auto [from, to] = job.swaps ? std::pair(folders->second, folders->first) : *folders;
    notes.push_back(fmt::format("learning from {} to {}", utf8(from), utf8(to)));
    const auto read = [pair, targets = TargetIndex(folders->first, folders->second)](const fs::path& file) {
      return pair(read_rgb(file), read_rgb(targets.of(file)), file);
    };
    return {std::make_shared<ImageDataset>(required_pictures(folders->first), read, threads, notes)};
  }

  if (job.pairs == TrainingJob::Pairs::SideBySide ||
      (job.pairs == TrainingJob::Pairs::Auto && !is_video(job.data) &&
       look_side_by_side(pictures_in(job.data)))) {
    notes.push_back(fmt::format("learning from each picture's {} half to its {}",
                                job.swaps ? "right" : "left", job.swaps ? "left" : "right"));
    const auto prepare = [pair](const Tensor& both, const fs::path& file) {
      return pair(half_of(both, 0, file), half_of(both, 1, file), file);
    };
    return {read_photos(job.data, prepare, threads, notes)};
  }
  if (job.swaps) fail("these pictures are no pairs, so there is nothing to swap");
  notes.push_back(
      fmt::format("learning from each picture's edges to the picture; run the model with --edge-threshold {} "
                  "--edge-intensity 1",
                  job.edge_threshold));
  return {read_photos(job.data, fitting(short_side), threads, notes), true};
}

std::shared_ptr<const ImageDataset> read_scaled_pairs(const TrainingJob& job, std::int64_t scale,
                                                      std::int64_t min_side, int threads, Notes& notes) {
  notes.push_back(fmt::format("learning from {} to {}", utf8(job.data), utf8(job.targets)));
  const auto read = [=, targets = TargetIndex(job.data, job.targets)](const fs::path& file) {
    const Tensor input = read_rgb(file);
    const Tensor target = read_rgb(targets.of(file));
    const auto [width, height] = size_of_picture(input);
    const Size large = size_of_picture(target);
    if (large != Size{width * scale, height * scale})
      fail("{} is {}x{} and its target {}x{}, which is not the scale {}", utf8(file), width, height,
           large.width, large.height, scale);
    require_side(input, min_side, file);
    return interleaved(input, target, scale);
  };
  return std::make_shared<ImageDataset>(required_pictures(job.data), read, threads, notes);
}

}  // namespace impasto::train
