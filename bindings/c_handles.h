// What the plug-ins that call the C library share: owners of its handles, and its errors as exceptions.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "impasto/impasto.h"

namespace impasto::hosts {

inline void check(ImpastoStatus status) {
  if (status != IMPASTO_OK) throw std::runtime_error(impasto_last_error());
}

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> make(void (*release)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  check(create(arguments..., &handle));
  return {handle, release};
}

/// An empty name stands for "auto". `say` gets the device's note, if it has one.
template <class Say>
Owned<ImpastoDevice> open_device(const std::string& name, const Say& say) {
  auto device =
      make(impasto_device_release, impasto_device_open, name.empty() ? "auto" : name.c_str(), /*threads=*/0);
  if (const char* note = impasto_device_note(device.get()); *note != '\0') say(note);
  return device;
}

inline Owned<ImpastoModel> load_model(const std::string& name) {
  if (name.empty()) throw std::runtime_error("no model is given");
  return make(impasto_model_release, impasto_model_load, name.c_str());
}

inline Owned<ImpastoFilter> open_filter(const ImpastoModel& model, const ImpastoDevice& device,
                                        const ImpastoOptions& options) {
  const auto queue = make(impasto_queue_release, impasto_queue_create, &device);
  return make(impasto_filter_release, impasto_filter_create, &model, queue.get(), &options);
}

inline std::vector<std::string> notes_of(ImpastoFilter& filter) {
  std::vector<std::string> notes;
  for (const char* note = nullptr;; notes.emplace_back(note)) {
    check(impasto_filter_note(&filter, notes.size(), &note));
    if (note == nullptr) return notes;
  }
}

}  // namespace impasto::hosts
