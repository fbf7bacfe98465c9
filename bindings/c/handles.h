// The types behind the C API's opaque handles, and helpers that check arguments and turn exceptions into
// status codes.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "impasto/error.h"
#include "impasto/impasto.h"
#include "impasto/options.h"

struct ImpastoDevice : impasto::Device {};
struct ImpastoQueue : impasto::Queue {};
struct ImpastoFence : impasto::Fence {};
struct ImpastoModel : impasto::Model {};
struct ImpastoOptions : impasto::Options {};

namespace impasto::bindings {

struct NullArgument : Error {
  using Error::Error;
};

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw NullArgument(fmt::format("{} is null", name));
  return pointer;
}

template <class T>
std::span<T> required_span(T* first, std::size_t count, std::string_view name) {
  return {count > 0 ? required(first, name) : first, count};
}

/// Returns the `size` that a caller's structure states for itself.
template <class Sized>
std::size_t stated_size(const Sized* given, std::string_view name) {
  constexpr std::size_t kMaxSize = 4096;
  const std::size_t size = required(given, name)->size;
  if (size <= offsetof(Sized, size) || size > kMaxSize)
    throw Error(fmt::format("the size of {} is {}; set it to the structure's sizeof", name, size));
  return size;
}

/// Fills in the fields of `to` that both the caller and this library know.
template <class Sized>
void write_sized(Sized from, Sized* to, std::string_view name) {
  from.size = stated_size(to, name);
  std::memcpy(to, &from, std::min(from.size, sizeof(Sized)));
}

/// Copies a caller's structure. The fields that an older program lacks are 0, and those that a newer one adds
/// must be.
template <class Sized>
Sized read_sized(const Sized* given, std::string_view name) {
  const std::size_t size = stated_size(given, name);
  const std::span bytes(reinterpret_cast<const char*>(given), size);
  const std::size_t known = std::min(size, sizeof(Sized));
  if (std::ranges::any_of(bytes.subspan(known), std::identity()))
    throw Error(fmt::format("{} has fields that need a newer Impasto", name));
  Sized copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

/// Converts `number` to an `Enum`. Throws unless it is from 0 to `last`.
template <class Enum>
Enum checked_enum(std::int32_t number, Enum last, std::string_view name) {
  if (number < 0 || number > static_cast<int>(last))
    throw Error(fmt::format("there is no {} {}", name, number));
  return static_cast<Enum>(number);
}

/// Returns an assignment whose key is the tensor's name. It borrows the tensor's elements.
Assignment assignment_of(const ImpastoTensor* tensor);

/// Returns a note's text, or null if `index` is past the last note.
inline const char* note_at(const std::vector<std::string>& notes, std::size_t index) {
  return index < notes.size() ? notes[index].c_str() : nullptr;
}

/// Returns the status for the current exception, and stores its message for `impasto_last_error`. Call it
/// only inside a catch block.
ImpastoStatus status_of_exception() noexcept;

template <class Action>
ImpastoStatus guarded(const Action& action) noexcept {
  try {
    action();
    return IMPASTO_OK;
  } catch (...) {
    return status_of_exception();
  }
}

/// Creates a handle that holds the result of `make()`. After a failure, `*handle` is null.
template <class Handle, class Make>
ImpastoStatus create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the result") = nullptr;
    *handle = new Handle{make()};
  });
}

/// Calls `start()`, which queues work and returns a fence. It stores that in `*fence`, or waits for it if
/// `fence` is null.
template <class Start>
ImpastoStatus return_fence_or_wait(ImpastoFence** fence, const Start& start) noexcept {
  return fence != nullptr ? create(fence, start) : guarded([&] { start().wait(); });
}

}  // namespace impasto::bindings
