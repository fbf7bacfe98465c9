#pragma once

/// Marks a function that is compiled for the host and, in CUDA sources, for the device too.
#ifdef __CUDACC__
#define IMPASTO_PORTABLE __host__ __device__ __forceinline__
#else
#define IMPASTO_PORTABLE inline
#endif

/// Stands before a loop of at most 64 rounds. An array lives in registers only if each loop over it is
/// unrolled.
#if defined(__CUDA_ARCH__)
#define IMPASTO_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define IMPASTO_UNROLL
#else
#define IMPASTO_UNROLL _Pragma("GCC unroll 64")
#endif
