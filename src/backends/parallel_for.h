// Data-parallel loops whose body is written once in C++, for the training's optimiser and for the scenes.
// Only devices with `Capabilities::has_parallel_for` run them.
//
// A body is plain data with addresses on the device, and has an
// `IMPASTO_PORTABLE void operator()(std::int64_t item) const`. For a GPU, some file that the GPU's compiler
// builds must instantiate `launch_parallel_for` with it.
#pragma once

#include <cstdint>
#include <functional>

#include "base/portable.h"

namespace impasto {

/// A loop whose items may run in any order, and all at once.
struct ParallelFor {
  std::int64_t count = 0;
  std::function<void(std::int64_t begin, std::int64_t end)> on_host;
  std::function<void(void* native_stream)> on_device;
};

/// The back end whose compiler builds C++ for its GPU defines this template.
template <class Body>
void launch_parallel_for(const Body& body, std::int64_t count, void* native_stream);

template <class Body>
[[gnu::flatten]] void run_items(const Body& shared, std::int64_t begin, std::int64_t end) {
  const Body body = shared;  // With a local copy, the compiler knows that no store changes the body.
  for (std::int64_t item = begin; item < end; ++item) body(item);
}

template <class Body>
ParallelFor make_host_parallel_for(std::int64_t count, const Body& body) {
  return {count, [body](std::int64_t begin, std::int64_t end) { run_items(body, begin, end); }};
}

template <class Body>
ParallelFor make_parallel_for(std::int64_t count, const Body& body) {
  ParallelFor loop = make_host_parallel_for(count, body);
#ifdef IMPASTO_SINGLE_SOURCE_GPU
  loop.on_device = [=](void* native_stream) { launch_parallel_for(body, count, native_stream); };
#endif
  return loop;
}

}  // namespace impasto
