#include "backends/cuda/loop.cuh"
#include "runtime/mix_weights.h"

IMPASTO_CUDA_LOOP(impasto::MixWeights);
