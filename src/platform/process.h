// Fork safety for objects that own threads or driver state. A forked child inherits their memory but none of
// their threads, and any mutex that those threads held stays locked.
#pragma once

#include <atomic>
#include <memory>

namespace impasto {

/// Records the process that constructed it, in order to detect a later fork.
class ProcessMark {
 public:
  /// Returns whether the calling process is a forked descendant of the one that constructed the mark.
  bool is_inherited() const { return forks_ != fork_count(); }

 private:
  /// Returns the number of forks between the first call and this process. It makes no system call.
  static int fork_count();

  int forks_ = fork_count();
};

/// Holds a `T` for each process. A forked child makes its own at first use, and abandons the parent's, whose
/// destructor would join threads that the child does not have.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (Slot* slot = slot_; is_own(slot)) delete slot;
  }

  /// Returns this process's `T`, and constructs it from `arguments` on first use. It is thread-safe.
  template <class... Arguments>
  T& get(const Arguments&... arguments) {
    Slot* slot = slot_;
    if (is_own(slot)) return slot->value;
    std::unique_ptr<Slot> fresh(new Slot{T(arguments...)});
    return slot_.compare_exchange_strong(slot, fresh.get()) ? fresh.release()->value : slot->value;
  }

 private:
  struct Slot {
    T value;
    ProcessMark mark;
  };

  static bool is_own(const Slot* slot) { return slot != nullptr && !slot->mark.is_inherited(); }

  std::atomic<Slot*> slot_ = nullptr;
};

}  // namespace impasto
