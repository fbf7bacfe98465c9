// Tests the ordering of queued work on shared tensors. The preset `tsan` runs these under ThreadSanitizer.
#include <future>
#include <random>
#include <thread>

#include "runtime/helpers.h"

namespace impasto {
namespace {

constexpr std::int64_t kLength = 4096;

/// A queue that stalls from `block` until `unblock`, so that work on other queues overtakes it unless that
/// work waits.
class BlockedQueue {
 public:
  explicit BlockedQueue(const Device& device) : queue(device) {
    // Planning may wait for a GPU, so it comes first.
    const DeviceTensor sample = queue.upload(filled({kLength}, 0));
    operations.run_into("Neg", {sample}, {}, {DeviceTensor(device, DataType::Float32, {kLength})}).wait();
  }

  void block() { queue.wait_for(Fence(gate_.get_future().share())); }
  void unblock() { gate_.set_value(); }

  Queue queue;
  Operations operations{queue};

 private:
  std::promise<void> gate_;
};

class Ordering : public testing::Test {
 protected:
  DeviceTensor row(float value) const {
    DeviceTensor tensor = free.upload(filled({kLength}, value));
    tensor.writer().wait();
    return tensor;
  }
  bool holds(const DeviceTensor& tensor, float value) const {
    return is_filled(free.read(tensor), {kLength}, value);
  }

  Device device{"auto", 2};
  Queue free{device};
  BlockedQueue blocked{device};
  DeviceTensor one = row(1);
  DeviceTensor two = row(2);
  DeviceTensor three = row(3);
};

TEST_F(Ordering, AReaderWaitsForTheWriter) {
  blocked.block();
  blocked.operations.run_into("Neg", {one}, {}, {two});
  const Fence reader = free.write(three, two);
  EXPECT_FALSE(reader.done());
  blocked.unblock();
  EXPECT_TRUE(holds(three, -1));
}

TEST_F(Ordering, AWriterWaitsForTheReaders) {
  blocked.block();
  blocked.operations.run_into("Neg", {one}, {}, {two});
  const Fence writer = free.write(one, three);
  EXPECT_FALSE(writer.done());
  blocked.unblock();
  EXPECT_TRUE(holds(two, -1));
  EXPECT_TRUE(holds(one, 3));
}

TEST_F(Ordering, AWriterWaitsForTheWriter) {
  blocked.block();
  blocked.queue.write(one, two);
  free.write(one, three);
  blocked.unblock();
  EXPECT_TRUE(holds(one, 3));
}

TEST_F(Ordering, ReadersDoNotWaitForEachOther) {
  blocked.block();
  const Fence slow = blocked.queue.write(two, one);
  free.write(three, one).wait();
  EXPECT_FALSE(slow.done());
  blocked.unblock();
}

TEST_F(Ordering, AQueueWaitsForTheFenceOfAnother) {
  blocked.block();
  free.wait_for(blocked.queue.fence());
  const Fence later = free.write(two, one);
  EXPECT_FALSE(later.done());
  blocked.unblock();
  later.wait();
}

/// If waits blocked a thread that all queues share, they could end only in the order in which they began.
TEST_F(Ordering, ABlockedQueueDoesNotBlockAnother) {
  BlockedQueue other(device);
  blocked.block();
  const Fence slow = blocked.queue.write(two, one);
  other.block();
  const Fence quick = other.queue.write(three, one);
  other.unblock();
  quick.wait();
  EXPECT_FALSE(slow.done());
  blocked.unblock();
  EXPECT_TRUE(holds(two, 1));
}

TEST_F(Ordering, AQueueWaitsForEachOfSeveralFences) {
  std::promise<void> first;
  std::promise<void> second;
  free.wait_for(Fence(first.get_future().share()));
  const Fence early = free.write(two, one);
  free.wait_for(Fence(second.get_future().share()));
  const Fence late = free.write(three, one);
  first.set_value();
  early.wait();
  EXPECT_FALSE(late.done());
  second.set_value();
  EXPECT_TRUE(holds(three, 1));
}

TEST_F(Ordering, WorkWaitsForExternalWork) {
  std::promise<void> reading;
  one.add_reader(Fence(reading.get_future().share()));
  const Fence writer = free.write(one, two);
  EXPECT_FALSE(writer.done());
  EXPECT_FALSE(std::ranges::all_of(one.uses(), &Fence::done));
  reading.set_value();
  EXPECT_TRUE(holds(one, 2));
}

TEST_F(Ordering, AFailureReachesWhatReadsItsResults) {
  std::promise<void> writing;
  one.set_writer(Fence(writing.get_future().share()));
  free.write(two, one);
  writing.set_exception(std::make_exception_ptr(Error("the camera is gone")));
  EXPECT_EQ(refusal_of([&] { free.read(two); }), "the camera is gone");
  free.write(two, three);
  EXPECT_TRUE(holds(two, 3));
}

TEST_F(Ordering, AHostTensorIsFreeOnceTheCallReturns) {
  blocked.block();
  Tensor source = filled({kLength}, 5);
  blocked.queue.write(one, source);
  std::ranges::fill(source.values<float>(), 0);
  blocked.unblock();
  EXPECT_TRUE(holds(one, 5));
}

TEST(ExternalWork, WritesACpuTensorInPlace) {
  const Queue queue(Device("cpu", 2));
  DeviceTensor tensor(queue.device(), DataType::Float32, {kLength});
  const auto fill = [&] { std::fill_n(static_cast<float*>(tensor.data()), kLength, 4); };
  tensor.set_writer(Fence(std::async(std::launch::async, fill).share()));
  EXPECT_TRUE(is_filled(queue.read(Operations(queue).run("Sqrt", {tensor})), {kLength}, 2));
}

/// Each addition reads and writes one tensor, so one that overlapped another would be lost.
TEST_F(Ordering, ThreadsCountInOneTensor) {
  constexpr int kThreads = 4;
  constexpr int kAdditions = 50;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Operations operations{Queue(device)};
      for (int addition = 0; addition < kAdditions; ++addition)
        operations.run_into("Add", {one, two}, {}, {one});
    });
  }
  threads.clear();
  EXPECT_TRUE(holds(one, 1 + 2 * kThreads * kAdditions));
}

TEST_F(Ordering, RandomWorkOnSeveralQueuesGivesWhatItWouldInOrder) {
  constexpr int kQueues = 3;
  const Shape shape{1, 4, 16, 16};
  std::vector<Queue> queues;
  std::vector<Operations> operations;
  std::vector<Session> negations;
  for (int index = 0; index < kQueues; ++index) {
    operations.emplace_back(queues.emplace_back(device));
    negations.emplace_back(multiplier({-1}), queues.back(), kExact);
  }
  std::vector<float> expected{0, 1, 2, 3, 4};
  std::vector<DeviceTensor> tensors;
  tensors.reserve(expected.size());
  for (const float value : expected) tensors.push_back(free.upload(filled(shape, value)));

  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int step = 0; step < 1000; ++step) {
    const std::size_t queue = random() % kQueues;
    const std::size_t from = random() % tensors.size();
    const std::size_t to = random() % tensors.size();
    switch (random() % 4) {
      case 0:
        queues[queue].write(tensors[to], tensors[from]);
        expected[to] = expected[from];
        break;
      case 1:
        negations[queue].submit({{"x", tensors[from]}}, {tensors[to]});
        expected[to] = -expected[from];
        break;
      case 2:
        tensors[to] = operations[queue].run("Add", {tensors[from], scalar(1)});
        expected[to] = expected[from] + 1;
        break;
      default:
        ASSERT_TRUE(step % 8 != 0 || is_filled(queues[queue].read(tensors[from]), shape, expected[from]));
    }
  }
  for (std::size_t i = 0; i < tensors.size(); ++i)
    EXPECT_TRUE(is_filled(free.read(tensors[i]), shape, expected[i]));
}

}  // namespace
}  // namespace impasto
