#include "backends/cuda/loop.cuh"
#include "effects/loops/flow.h"
#include "effects/loops/in_between.h"
#include "effects/loops/noise.h"

IMPASTO_CUDA_LOOP(impasto::effects::DrawBetween);
IMPASTO_CUDA_LOOP(impasto::effects::FillNoise);
IMPASTO_CUDA_LOOP(impasto::effects::Halve);
IMPASTO_CUDA_LOOP(impasto::effects::JoinGuides);
IMPASTO_CUDA_LOOP(impasto::effects::RefineFlow);
IMPASTO_CUDA_LOOP(impasto::effects::SpreadNearest);
