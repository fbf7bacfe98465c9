// Loops whose body is written once, and runs on the CPU's threads and on CUDA.
//
// A body is plain data with addresses on the device, and an `IMPASTO_PORTABLE void operator()(std::int64_t)
// const`. Some .cu file includes cuda/loop.cuh and names it in `IMPASTO_CUDA_LOOP`.
#pragma once

#include <cstdint>
#include <functional>

#include "base/portable.h"

namespace impasto {

/// Its items may run in any order, and all at once.
struct Loop {
  std::int64_t count = 0;
  std::function<void(std::int64_t begin, std::int64_t end)> on_host;
  std::function<void(void* stream)> on_cuda;
};

namespace cuda {
template <class Body>
void launch_loop(const Body& body, std::int64_t count, void* stream);
}

template <class Body>
[[gnu::flatten]] void run_items(const Body& shared, std::int64_t begin, std::int64_t end) {
  const Body body = shared;  // The compiler then knows that no store changes it.
  for (std::int64_t item = begin; item < end; ++item) body(item);
}

template <class Body>
Loop make_loop(std::int64_t count, const Body& body) {
  Loop loop{count, [body](std::int64_t begin, std::int64_t end) { run_items(body, begin, end); }};
#ifdef IMPASTO_HAS_CUDA
  loop.on_cuda = [=](void* stream) { cuda::launch_loop(body, count, stream); };
#endif
  return loop;
}

}  // namespace impasto
