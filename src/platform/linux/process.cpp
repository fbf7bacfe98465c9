#include "platform/process.h"

#include <pthread.h>

namespace impasto {

int ProcessMark::fork_count() {
  static int forks = 0;  // Only a new child writes the counter, while it has a single thread.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace impasto
