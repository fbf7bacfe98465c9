#include "scenes/device_context.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/shape.h"
#include "scenes/loops/scan.h"

namespace impasto::scenes {

DeviceContext::~DeviceContext() {
  try {
    flush();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing more
  }
}

void DeviceContext::flush() {
  auto in_use =
      std::make_shared<std::vector<std::shared_ptr<const void>>>(std::exchange(pending_uploads_, {}));
  for (const Lease& lease : leases_) in_use->push_back(lease.memory);
  std::erase_if(leases_, [](const Lease& lease) { return lease.array.expired(); });
  commands().flush(std::move(in_use));
}

std::shared_ptr<Buffer> DeviceContext::allocate(Index count, std::size_t size) {
  constexpr std::size_t kQueryThreshold = std::size_t{64} << 20;
  if (count > std::numeric_limits<int>::max())
    fail("the scene needs an array of {} elements, and the limit is 2^31; make it smaller", count);
  const std::size_t bytes = std::max<std::size_t>(count * size, 1);
  const auto& device = Internals::state(queue_.device());
  if (bytes > kQueryThreshold && bytes > device.backend->available_memory())
    fail("the scene needs {} MB more, which the device does not have; make it smaller", bytes >> 20);
  const std::shared_ptr<Buffer> memory = device.take_buffer(bytes);
  std::shared_ptr<Buffer> array(memory.get(), [](Buffer* /*leased*/) {});
  leases_.push_back({memory, array});
  return array;
}

void DeviceContext::clear(void* data, std::size_t bytes) {
  run(static_cast<Index>(bytes / sizeof(unsigned)), Clear{static_cast<unsigned*>(data)});
}

void DeviceContext::read(Location from, std::span<std::byte> to) {
  if (!to.empty()) commands().read(to, from);
  commands().finish();
}

PrefixSum::PrefixSum(DeviceContext& context, Index items)
    : context_(&context), levels_{context.make<int>(items + 1)} {
  while (levels_.back().count > kScanChunk)
    levels_.push_back(context.make<int>(divide_up(levels_.back().count, kScanChunk)));
  clear();
}

void PrefixSum::scan() {
  context_->run(1, Clear{reinterpret_cast<unsigned*>(values().data() + items())});
  for (std::size_t i = 1; i < levels_.size(); ++i)
    context_->run(levels_[i].count, ReduceChunks{levels_[i - 1], levels_[i - 1].count, levels_[i]});
  const int* starts = nullptr;
  for (auto level = levels_.rbegin(); level != levels_.rend(); starts = *level++)
    context_->run(divide_up(level->count, kScanChunk), ScanChunks{*level, level->count, starts});
}

DeviceTensor floats_on_device(const Queue& queue, const AnyTensor& tensor, std::size_t rank,
                              std::string_view what) {
  if (type_of(tensor) != DataType::Float32 || shape_of(tensor).size() != rank)
    fail("{} is float32 with {} axes, not {} {}", what, rank, name_of(type_of(tensor)),
         to_string(shape_of(tensor)));
  const auto* host = std::get_if<Tensor>(&tensor);
  return host != nullptr ? queue.upload(*host) : std::get<DeviceTensor>(tensor);
}

}  // namespace impasto::scenes
