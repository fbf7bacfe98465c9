#include "platform/process.h"

#include <pthread.h>

namespace impasto {

int ProcessMark::fork_count() {
  static int forks = 0;  // A child changes it while it has only one thread.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace impasto
