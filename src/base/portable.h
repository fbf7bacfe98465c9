#pragma once

/// Marks a function that is compiled for the host and, in CUDA sources, for the device too.
#ifdef __CUDACC__
#define IMPASTO_PORTABLE __host__ __device__ __forceinline__
#else
#define IMPASTO_PORTABLE inline
#endif

/// Fully unrolls the loop that follows, which has at most 64 iterations. An array stays in registers only if
/// every loop over it is unrolled.
#if defined(__CUDA_ARCH__)
#define IMPASTO_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define IMPASTO_UNROLL
#else
#define IMPASTO_UNROLL _Pragma("GCC unroll 64")
#endif
