#include "backends/cuda/loop.cuh"
#include "train/descent.h"

IMPASTO_CUDA_LOOP(impasto::train::FindOverflow);
IMPASTO_CUDA_LOOP(impasto::train::Judge);
IMPASTO_CUDA_LOOP(impasto::train::Descend);
