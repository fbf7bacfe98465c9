// What `fork` does to objects that own threads or a driver's state: the child gets their memory, but none of
// the threads, and any mutex that those held stays locked.
#pragma once

#include <atomic>
#include <memory>

namespace impasto {

/// Remembers the process that made it.
class ProcessMark {
 public:
  /// Whether this is a forked descendant of that process.
  bool is_inherited() const { return forks_ != fork_count(); }

 private:
  /// The number of forks between the first call and this process. It makes no system call.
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

  /// Passes the arguments to the constructor if this process has no `T` yet. Any thread may call it.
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
