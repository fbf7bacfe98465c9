#pragma once

#include "train/recipes/preparation.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

/// The share of right answers. Its sheet has a row for each class that the model chose, with red frames
/// around the pictures of other classes.
std::unique_ptr<Exam> class_exam(std::int64_t classes);

/// The peak signal-to-noise ratio. Its sheet has the input, the result and the target side by side.
std::unique_ptr<Exam> picture_exam(const PictureModel& model);

}  // namespace impasto::train
