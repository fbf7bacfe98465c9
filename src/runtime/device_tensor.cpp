#include "impasto/error.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  explicit BorrowedBuffer(std::shared_ptr<void> data) : data_(std::move(data)) {}
  std::byte* data() const override { return static_cast<std::byte*>(data_.get()); }

 private:
  std::shared_ptr<void> data_;
};

}  // namespace

void DeviceTensor::State::add_reader(PendingRead reader) {
  std::erase_if(readers, [&](const PendingRead& earlier) {
    return (reader.queue != nullptr && earlier.queue == reader.queue) || earlier.fence.done();
  });
  readers.push_back(std::move(reader));
}

DeviceTensor::DeviceTensor(const Device& device, DataType type, Shape shape)
    : state_(std::make_shared<State>(State{device, type, std::move(shape)})) {
  state_->buffer = Internals::state(device).take_buffer(state_->bytes());
}

DeviceTensor::DeviceTensor(const Device& device, DataType type, Shape shape, std::shared_ptr<void> data)
    : state_(
          std::make_shared<State>(State{device, type, std::move(shape),
                                        std::make_shared<BorrowedBuffer>(std::move(data)), true, Fence()})) {
  if (state_->bytes() > 0 && this->data() == nullptr) throw Error("a tensor has no data");
}

DataType DeviceTensor::type() const { return state_->type; }

const Shape& DeviceTensor::shape() const { return state_->shape; }

void* DeviceTensor::data() const { return state_->buffer->data(); }

Fence DeviceTensor::writer() const {
  const std::scoped_lock lock(Internals::state(state_->device).submit_mutex);
  return state_->writer.value_or(Fence());
}

std::vector<Fence> DeviceTensor::uses() const {
  const std::scoped_lock lock(Internals::state(state_->device).submit_mutex);
  std::vector<Fence> fences{state_->writer.value_or(Fence())};
  for (const State::PendingRead& reader : state_->readers) fences.push_back(reader.fence);
  return fences;
}

void DeviceTensor::set_writer(const Fence& fence) {
  const std::scoped_lock lock(Internals::state(state_->device).submit_mutex);
  // The memory stays in use until the previous write is done, whether or not the caller waited for it.
  if (state_->writer) state_->add_reader({nullptr, *state_->writer});
  state_->writer = fence;
}

void DeviceTensor::add_reader(const Fence& fence) {
  const std::scoped_lock lock(Internals::state(state_->device).submit_mutex);
  state_->add_reader({nullptr, fence});
}

}  // namespace impasto
