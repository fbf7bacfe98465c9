// What lies behind the C API's handles, and the guard that no exception passes.
#pragma once

#include <fmt/format.h>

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

/// Of an enumeration whose last value is given.
template <class Enum>
Enum enumerator(std::int32_t number, Enum last, std::string_view name) {
  if (number < 0 || number > static_cast<int>(last))
    throw Error(fmt::format("there is no {} {}", name, number));
  return static_cast<Enum>(number);
}

/// Gives the tensor's name as the key, and borrows its elements.
Assignment assignment_of(const ImpastoTensor* tensor);

/// Gives a note's text, or null past the last.
inline const char* note_at(const std::vector<std::string>& notes, std::size_t index) {
  return index < notes.size() ? notes[index].c_str() : nullptr;
}

/// Within a handler: remembers the message.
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

/// `make()` gives what the new handle holds.
template <class Handle, class Make>
ImpastoStatus create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the result") = nullptr;
    *handle = new Handle{make()};
  });
}

/// `start()` queues work. Without a place for its fence, this waits for it.
template <class Start>
ImpastoStatus hand_out(ImpastoFence** fence, const Start& start) noexcept {
  return fence != nullptr ? create(fence, start) : guarded([&] { start().wait(); });
}

}  // namespace impasto::bindings
