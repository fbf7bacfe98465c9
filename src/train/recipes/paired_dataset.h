#pragma once

#include "train/data/image_dataset.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

/// The data set of a pix2pix job. A picture has six channels, the input and then the target. With `are_edges`
/// it has only the target's three, and the input is computed by edge detection.
struct PairedDataset {
  std::shared_ptr<const ImageDataset> dataset;
  bool are_edges = false;
};

/// Reads the job's pictures, and resizes each so that its shorter side is `short_side`.
PairedDataset read_paired_dataset(const TrainingJob& job, std::int64_t short_side, int threads, Notes& notes);

/// Reads an upscaler's pairs from the job's two folders, at their own size. A picture has six channels and
/// the size of the target, so each pixel of the input fills a block of `scale` x `scale`.
std::shared_ptr<const ImageDataset> read_scaled_pairs(const TrainingJob& job, std::int64_t scale,
                                                      std::int64_t min_side, int threads, Notes& notes);

}  // namespace impasto::train
