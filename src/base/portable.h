#pragma once

/// Marks a function that is compiled for the host and, in CUDA sources, for the device too.
#ifdef __CUDACC__
#define IMPASTO_PORTABLE __host__ __device__ __forceinline__
#else
#define IMPASTO_PORTABLE inline
#endif
