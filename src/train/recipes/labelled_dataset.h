#pragma once

#include "train/recipes/recipe.h"

namespace impasto::train {

/// A classification data set: pictures of one shape, each with a class label.
struct LabelledDataset {
  std::vector<std::string> classes;
  std::vector<int> labels;
  std::function<Tensor(std::int64_t)> picture;
  /// The shape of a sample, in HWC order. `picture` may return grey pictures as three equal channels.
  Shape shape;
  DatasetSplit split;
};

/// Reads IDX files, or else one subfolder per class. Pictures from folders are resized to `size`.
LabelledDataset read_labelled_dataset(const std::filesystem::path& folder, std::optional<Size> size,
                                      int threads, Notes& notes);

}  // namespace impasto::train
