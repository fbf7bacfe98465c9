// One rule for each primitive as lowering gives it. A rule may compute gradients that nobody wants: the
// passes remove their steps.
#pragma once

#include "base/fail.h"
#include "train/gradients/tape.h"

namespace impasto::train {

// elements.cpp
void differentiate(const Elementwise& step, Tape& tape);
void differentiate(const Concat& join, Tape& tape);
void differentiate(const Gather& pick, Tape& tape);
void differentiate(const Scatter& place, Tape& tape);

// sums.cpp
void differentiate(const Convolution& conv, Tape& tape);
void differentiate(const MatMul& product, Tape& tape);
void differentiate(const Reduce& fold, Tape& tape);
void differentiate(const InstanceNormStats& norm, Tape& tape);
void differentiate(const LayerNorm& norm, Tape& tape);
void differentiate(const Softmax& step, Tape& tape);

// windows.cpp
void differentiate(const Pad& padding, Tape& tape);
void differentiate(const Pool& windows, Tape& tape);
void differentiate(const Resample& step, Tape& tape);

/// The others give integers, take no reals, or are not made for training.
template <class Other>
void differentiate(const Other& other, Tape& /*tape*/) {
  fail("{} has no gradient", describe(other));
}

}  // namespace impasto::train
