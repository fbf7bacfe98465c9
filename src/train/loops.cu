#include "backends/cuda/parallel_for.cuh"
#include "train/optimizer_step.h"

IMPASTO_CUDA_PARALLEL_FOR(impasto::train::FindOverflow);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::UpdateLossScale);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::OptimizerStep);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::NesterovMomentum);
IMPASTO_CUDA_PARALLEL_FOR(impasto::train::ApplyUpdates);
