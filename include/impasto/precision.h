#pragma once

#include "impasto/error.h"

namespace impasto {

/// The number formats in which a session stores and multiplies. Dot products and statistics are accumulated
/// in fp32.
enum class Precision {
  Auto,  ///< Selects `Fp16` on CUDA and `Fp32` elsewhere.
  Fp32,
  Mixed,  ///< Activations are fp32, and weights may be rounded to fp16.
  Fp16,   ///< Activations are stored as fp16. Weights and partial sums may be rounded to fp16.
  Bf16,   ///< The CPU may multiply in bfloat16, in the layers where that is faster. GPUs reject it.
};

}  // namespace impasto
