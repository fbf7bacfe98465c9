// Calls into a C library that is loaded only once a file needs it.
#pragma once

#include <atomic>

namespace impasto {

/// Returns the address of a function, after loading its library if need be. It throws if either is missing.
using FunctionFinder = void* (*)(const char* name);

template <class Signature>
class LazyFunction;

template <class Result, class... Parameters>
class LazyFunction<Result(Parameters...)> {
 public:
  constexpr LazyFunction(const char* name, FunctionFinder find) : name_(name), find_(find) {}

  Result operator()(Parameters... arguments) const {
    if (address_ == nullptr) address_ = find_(name_);
    return reinterpret_cast<Result (*)(Parameters...)>(address_.load())(arguments...);
  }

 private:
  const char* name_;
  FunctionFinder find_;
  mutable std::atomic<void*> address_ = nullptr;
};

/// Deduces the `LazyFunction` type of a function, without the attributes of its declaration.
template <class Result, class... Parameters>
LazyFunction<Result(Parameters...)> lazy_type(Result (*)(Parameters...));

}  // namespace impasto

/// Defines an object that hides the global function of the same name, within a namespace that has a
/// `FunctionFinder` called `find_function`.
#define IMPASTO_LAZY(name) \
  inline constinit decltype(lazy_type(::name)) name { #name, find_function }
