#pragma once

#include "train/recipes/preprocessing.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

/// Measures top-1 accuracy. The sample grid has a row for each predicted class, with red frames around the
/// misclassified pictures.
std::unique_ptr<Evaluator> make_accuracy_evaluator(std::int64_t classes);

/// Measures PSNR. The sample grid shows the input, the output and the target side by side.
std::unique_ptr<Evaluator> make_psnr_evaluator(const PictureModel& model);

/// Measures the loss that `criterion` gives for its inputs "output" and "target". The sample grid shows the
/// input and the output side by side.
std::unique_ptr<Evaluator> make_criterion_evaluator(const PictureModel& model, const Model& criterion);

}  // namespace impasto::train
