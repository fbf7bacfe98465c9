// The backward rule (vector-Jacobian product) of each primitive, in the unfused form that lowering emits. A
// rule may compute gradients that are not needed, since dead-code elimination removes their steps.
#pragma once

#include "base/fail.h"
#include "train/gradients/tape.h"

namespace impasto::train {

// These rules are in elementwise.cpp.
void differentiate(const Elementwise& step, Tape& tape);
void differentiate(const Concat& step, Tape& tape);
void differentiate(const Gather& step, Tape& tape);
void differentiate(const Scatter& step, Tape& tape);

// These rules are in reductions.cpp.
void differentiate(const Convolution& conv, Tape& tape);
void differentiate(const MatMul& step, Tape& tape);
void differentiate(const Reduce& step, Tape& tape);
void differentiate(const InstanceNormStats& norm, Tape& tape);
void differentiate(const LayerNorm& norm, Tape& tape);
void differentiate(const Softmax& step, Tape& tape);

// These rules are in spatial.cpp.
void differentiate(const Pad& padding, Tape& tape);
void differentiate(const Pool& pool, Tape& tape);
void differentiate(const Resample& step, Tape& tape);

/// Any other primitive has integer outputs, has no float inputs, or is not emitted for training.
template <class Other>
void differentiate(const Other& other, Tape& /*tape*/) {
  fail("{} has no gradient", describe(other));
}

}  // namespace impasto::train
