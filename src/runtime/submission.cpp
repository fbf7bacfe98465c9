#include "runtime/submission.h"

#include <algorithm>

#include "base/fail.h"

namespace impasto {
namespace {

auto states_of(const std::vector<AnyTensor>& tensors) {
  std::vector<decltype(&Internals::state(std::declval<DeviceTensor>()))> states;
  for (const AnyTensor& tensor : tensors) {
    if (const auto* on_device = std::get_if<DeviceTensor>(&tensor))
      states.push_back(&Internals::state(*on_device));
  }
  return states;
}

/// For a signal that is done.
bool has_failed(const Signal& signal) {
  try {
    signal.wait();
    return false;
  } catch (...) {
    return true;
  }
}

}  // namespace

AnyTensor snapshot(const AnyTensor& tensor) {
  const auto* on_host = std::get_if<Tensor>(&tensor);
  return on_host != nullptr ? on_host->converted(on_host->type()) : tensor;
}

void check_outputs(const std::vector<TensorInfo>& expected, std::span<const AnyTensor> outputs) {
  if (outputs.size() != expected.size())
    fail("the model has {} outputs, not {}", expected.size(), outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (type_of(outputs[i]) != expected[i].type || shape_of(outputs[i]) != expected[i].shape) {
      fail("the output '{}' is {} {}, not {} {}", expected[i].name, name_of(expected[i].type),
           to_string(expected[i].shape), name_of(type_of(outputs[i])), to_string(shape_of(outputs[i])));
    }
  }
}

Submission::Submission(const Queue& queue, std::vector<AnyTensor> reads, std::vector<AnyTensor> writes)
    : commands_(Internals::commands(queue)), in_use_(new InUse{std::move(reads), std::move(writes)}) {
  const auto read = states_of(in_use_->reads);
  const auto written = states_of(in_use_->writes);
  if (read.empty() && written.empty()) return;
  auto& device = Internals::state(queue.device());
  const auto is_foreign = [&](const auto* tensor) { return &Internals::state(tensor->device) != &device; };
  if (std::ranges::any_of(read, is_foreign) || std::ranges::any_of(written, is_foreign))
    fail("a tensor belongs to another Device; read it, and upload it to this one");

  order_ = std::unique_lock(device.order);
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

/// Checks that have passed are dropped, and one failure is enough, so a loop of feedback does not pile them
/// up.
void Submission::inherit_checks(const Fence& fence) {
  for (const std::shared_ptr<const Signal>& check : Internals::checks_of(fence)) {
    if (!check->done()) {
      if (std::ranges::count(checks_, check) == 0) checks_.push_back(check);
    } else if (has_failed(*check)) {
      checks_ = {check};
      return;
    }
  }
}

void Submission::copy_in(Location to, const AnyTensor& from) const {
  if (const auto* on_host = std::get_if<Tensor>(&from)) return commands_.write(to, on_host->bytes());
  const auto& tensor = Internals::state(std::get<DeviceTensor>(from));
  if (tensor.buffer.get() != to.buffer) commands_.copy(to, tensor.location(), tensor.bytes());
}

void Submission::copy_out(AnyTensor to, Location from) const {
  if (auto* on_host = std::get_if<Tensor>(&to)) return commands_.read(on_host->bytes(), from);
  const auto& tensor = Internals::state(std::get<DeviceTensor>(to));
  commands_.copy(tensor.location(), from, tensor.bytes());
}

Fence Submission::start(std::function<void()> check) && {
  Fence fence = Internals::make_fence(commands_.flush(in_use_), std::move(checks_));
  if (check) Internals::add_check(fence, std::move(check));
  for (auto* tensor : states_of(in_use_->reads)) tensor->add_reader({&commands_, fence});
  for (auto* tensor : states_of(in_use_->writes)) {
    tensor->writer = fence;
    tensor->readers.clear();
  }
  return fence;
}

}  // namespace impasto
