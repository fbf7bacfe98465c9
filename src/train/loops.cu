#include "backends/cuda/parallel_for.cuh"
#include "train/descent.h"

IMPASTO_CUDA_PARALLEL_FOR(impasto::train::FindOverflow);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::Judge);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::Descend);
