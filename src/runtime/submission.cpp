#include "runtime/submission.h"

#include <algorithm>

#include "base/fail.h"

namespace impasto {
namespace {

auto states_of(const std::vector<Argument>& tensors) {
  std::vector<decltype(&Internals::state(std::declval<DeviceTensor>()))> states;
  for (const Argument& tensor : tensors) {
    if (const auto* on_device = std::get_if<DeviceTensor>(&tensor))
      states.push_back(&Internals::state(*on_device));
  }
  return states;
}

/// Returns whether the work of a completed event failed.
bool has_failed(const Event& event) {
  try {
    event.wait();
    return false;
  } catch (...) {
    return true;
  }
}

}  // namespace

Submission::Submission(const Queue& queue, std::vector<Argument> reads, std::vector<Argument> writes)
    : queue_(queue),
      commands_(Internals::commands(queue)),
      in_use_(new InUse{std::move(reads), std::move(writes)}) {
  const auto read = states_of(in_use_->reads);
  const auto written = states_of(in_use_->writes);
  if (read.empty() && written.empty()) return;
  auto& device = Internals::state(queue.device());
  const auto is_foreign = [&](const auto* tensor) { return &Internals::state(tensor->device) != &device; };
  if (std::ranges::any_of(read, is_foreign) || std::ranges::any_of(written, is_foreign))
    fail("a tensor belongs to another Device; read it, and upload it to this one");

  submit_lock_ = std::unique_lock(device.submit_mutex);
  for (const auto* tensor : read) {
    if (!tensor->writer)
      fail("a tensor of shape {} is read before anything has written it", to_string(tensor->shape));
  }
  for (const auto* tensor : read) {
    await(*tensor->writer);
    inherit_checks(*tensor->writer);
  }
  for (const auto* tensor : written) {
    if (tensor->writer) await(*tensor->writer);
    for (const auto& reader : tensor->readers) await(reader.fence);
  }
}

void Submission::await(const Fence& fence) const {
  if (Internals::end_of(fence)) commands_.await(Internals::end_of(fence));
}

/// Passed checks are dropped and a single failure is kept, so that checks do not pile up in a feedback loop.
void Submission::inherit_checks(const Fence& fence) {
  for (const std::shared_ptr<const Event>& check : Internals::checks_of(fence)) {
    if (!check->done()) {
      if (std::ranges::count(checks_, check) == 0) checks_.push_back(check);
    } else if (has_failed(*check)) {
      checks_ = {check};
      return;
    }
  }
}

void Submission::copy_in(Location to, const Argument& from) const {
  std::visit(Overloaded{
                 [&](const Tensor& tensor) { commands_.write(to, tensor.bytes()); },
                 [&](const Surface& surface) {
                   commands_.copy_rows(dense_rows(to), surface.rows, surface.row_bytes(), surface.shape[0]);
                 },
                 [&](const DeviceTensor& handle) {
                   const auto& tensor = Internals::state(handle);
                   if (tensor.buffer.get() != to.buffer)
                     commands_.copy(to, tensor.location(), tensor.bytes());
                 },
             },
             from);
}

void Submission::copy_out(const Argument& to, Location from) const {
  std::visit(Overloaded{
                 [&](Tensor tensor) { commands_.read(tensor.bytes(), from); },
                 [&](const Surface& surface) {
                   commands_.copy_rows(surface.rows, dense_rows(from), surface.row_bytes(), surface.shape[0]);
                 },
                 [&](const DeviceTensor& handle) {
                   const auto& tensor = Internals::state(handle);
                   commands_.copy(tensor.location(), from, tensor.bytes());
                 },
             },
             to);
}

Location Submission::allocate_temporary(std::size_t bytes) {
  const std::shared_ptr<Buffer> buffer = Internals::state(queue_.device()).take_buffer(bytes);
  keep(buffer);
  return {buffer.get()};
}

Fence Submission::start(std::function<void()> check) && {
  Fence fence = Internals::make_fence(commands_.flush(in_use_), std::move(checks_));
  if (check) Internals::add_check(fence, std::move(check));
  for (auto* tensor : states_of(in_use_->reads)) tensor->add_reader({&commands_, fence});
  for (auto* tensor : states_of(in_use_->writes)) {
    tensor->writer = fence;
    tensor->readers.clear();
  }
  submit_lock_ = {};
  return fence;
}

void require_parallel_for(const Device& device, std::string_view feature) {
  if (!Internals::backend(device).capabilities().has_parallel_for)
    fail("the device {} does not support {}; use another, such as cpu", device.name(), feature);
}

}  // namespace impasto
