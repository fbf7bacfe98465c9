// Replaces the condition variables of MinGW-w64's pthreads, on which its C++ library builds, since those of
// version 10 lose wake-ups. The linker's --wrap sends every use here. A variable is a counter of its
// notifications, as with a futex.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>

#include "platform/windows/win32.h"

namespace {

std::atomic_ref<std::uintptr_t> notifications(pthread_cond_t* condition) {
  return std::atomic_ref(*reinterpret_cast<std::uintptr_t*>(condition));
}

/// Returns false if the time has run out.
bool wait_for_notification(pthread_cond_t* condition, pthread_mutex_t* mutex, DWORD milliseconds) {
  std::uintptr_t seen = notifications(condition);
  pthread_mutex_unlock(mutex);
  const bool was_woken = WaitOnAddress(condition, &seen, sizeof(seen), milliseconds) != 0;
  pthread_mutex_lock(mutex);
  return was_woken;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker sets these names
extern "C" {

int __wrap_pthread_cond_init(pthread_cond_t* condition, const pthread_condattr_t* /*attributes*/) {
  notifications(condition) = 0;
  return 0;
}

int __wrap_pthread_cond_destroy(pthread_cond_t* /*condition*/) { return 0; }

int __wrap_pthread_cond_signal(pthread_cond_t* condition) {
  ++notifications(condition);
  WakeByAddressSingle(condition);
  return 0;
}

int __wrap_pthread_cond_broadcast(pthread_cond_t* condition) {
  ++notifications(condition);
  WakeByAddressAll(condition);
  return 0;
}

int __wrap_pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  wait_for_notification(condition, mutex, INFINITE);
  return 0;
}

int __wrap_pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                  const timespec* deadline) {
  using namespace std::chrono;
  const auto left =
      seconds(deadline->tv_sec) + nanoseconds(deadline->tv_nsec) - system_clock::now().time_since_epoch();
  const auto limit =
      static_cast<DWORD>(std::clamp<std::int64_t>(ceil<milliseconds>(left).count(), 0, INFINITE - 1));
  return wait_for_notification(condition, mutex, limit) ? 0 : ETIMEDOUT;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
