#pragma once

namespace impasto {

/// How a session stores and multiplies numbers. Sums and statistics are accumulated in fp32.
enum class Precision {
  Auto,  ///< Fp16 on CUDA, else Fp32.
  Fp32,
  Mixed,  ///< fp32 activations; weights may be rounded to fp16.
  Fp16,   ///< Activations are stored as fp16. Weights, and the parts of a long sum, may be rounded to it.
  Bf16,   ///< The CPU may multiply in bfloat16, in the layers where that is faster.
};

}  // namespace impasto
