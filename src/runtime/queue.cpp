// Queues and fences.
#include "backends/host_backend.h"
#include "base/fail.h"
#include "impasto/vulkan.h"
#include "runtime/submission.h"

namespace impasto {
namespace {

/// Creates a command queue that keeps its device open, whichever member of a `Queue` is replaced first.
std::shared_ptr<CommandQueue> open_queue(const Device& device, std::optional<void*> native_stream) {
  return {Internals::backend(device).create_queue(native_stream).release(),
          [device](CommandQueue* commands) { delete commands; }};
}

/// An event that runs a check after each wait for another event.
class CheckedEvent final : public Event {
 public:
  CheckedEvent(std::shared_ptr<const Event> end, std::function<void()> check)
      : end_(std::move(end)), check_(std::move(check)) {}

  bool done() const override { return end_->done(); }
  void wait() const override {
    end_->wait();
    check_();
  }

 private:
  std::shared_ptr<const Event> end_;
  std::function<void()> check_;
};

}  // namespace

void Internals::add_check(Fence& fence, std::function<void()> check) {
  fence.checks_.push_back(std::make_shared<CheckedEvent>(fence.end_, std::move(check)));
}

Fence::Fence(const std::shared_future<void>& work) : end_(std::make_shared<HostEvent>(work)), checks_{end_} {
  if (!work.valid()) fail("a fence needs a future that has a promise");
}

bool Fence::done() const { return !end_ || end_->done(); }

void Fence::wait() const {
  if (end_) end_->wait();
  for (const std::shared_ptr<const Event>& check : checks_) check->wait();
}

Queue::Queue(Device device) : device_(std::move(device)), commands_(open_queue(device_, std::nullopt)) {}

Queue::Queue(Device device, void* native_stream)
    : device_(std::move(device)), commands_(open_queue(device_, native_stream)) {}

DeviceTensor Queue::upload(const Tensor& tensor) const {
  DeviceTensor result(device_, tensor.type(), tensor.shape());
  write(result, tensor);
  return result;
}

Fence Queue::write(const DeviceTensor& to, const AnyTensor& from) const {
  if (type_of(from) != to.type() || shape_of(from) != to.shape()) {
    fail("{} {} cannot be copied into {} {}", name_of(type_of(from)), to_string(shape_of(from)),
         name_of(to.type()), to_string(to.shape()));
  }
  const Argument source = snapshot(from);
  Submission work(*this, {source}, {to});
  work.copy_in(Internals::state(to).location(), source);
  return std::move(work).start();
}

Tensor Queue::read(const DeviceTensor& tensor) const {
  Tensor result(tensor.type(), tensor.shape());
  const auto start_copy = [&] {
    Submission work(*this, {tensor}, {result});
    work.copy_out(result, Internals::state(tensor).location());
    return std::move(work).start();
  };
  // A GPU copy to pageable memory blocks while the device's `submit_mutex` is held. Waiting for the writer
  // first keeps other threads from being blocked for longer than the copy takes.
  tensor.writer().wait();
  start_copy().wait();
  return result;
}

Fence Queue::fence() const { return Internals::make_fence(commands_->flush(nullptr)); }

void Queue::wait_for(const Fence& fence) const {
  if (Internals::end_of(fence)) commands_->await(Internals::end_of(fence));
}

void wait_for_semaphore(const Queue& queue, std::uint64_t semaphore, std::uint64_t value) {
  Internals::commands(queue).await_semaphore({semaphore, value});
}

Fence signal_semaphore(const Queue& queue, std::uint64_t semaphore, std::uint64_t value) {
  Internals::commands(queue).signal_semaphore({semaphore, value});
  return queue.fence();
}

}  // namespace impasto
