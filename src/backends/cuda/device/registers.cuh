// Opaque moves between an interpreter's registers. The compiler would turn plain assignments into register
// renaming, and then pay for that with several moves of every register in every iteration of the loop.
#pragma once

#include <type_traits>

namespace impasto::cuda {

/// Computes `to = from`. `zero` is a 0 that is known only at run time.
template <class T>
__device__ inline void overwrite(T& to, const T& from, unsigned zero) {
  if constexpr (sizeof(T) == sizeof(unsigned)) {
    asm volatile("lop3.b32 %0, %0, %2, %1, 0xEA;"
                 : "+r"(reinterpret_cast<unsigned&>(to))
                 : "r"(reinterpret_cast<const unsigned&>(from)), "r"(zero));
  } else {
    to = from;
  }
}

template <class T>
__device__ inline void exchange(T& a, T& b) {
  if constexpr (sizeof(T) == sizeof(unsigned)) {
    asm volatile("xor.b32 %0, %0, %1; xor.b32 %1, %0, %1; xor.b32 %0, %0, %1;"
                 : "+r"(reinterpret_cast<unsigned&>(a)), "+r"(reinterpret_cast<unsigned&>(b)));
  } else {
    const T old = a;
    a = b;
    b = old;
  }
}

}  // namespace impasto::cuda
