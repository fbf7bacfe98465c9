#include "backends/cuda/queue.h"

#include <deque>

#include "backends/cuda/builtins.h"
#include "backends/cuda/host_gate.h"
#include "backends/cuda/textures.h"
#include "platform/process.h"

namespace impasto::cuda {
namespace {

bool any_overlap(std::span<const BufferRange> some, std::span<const BufferRange> others) {
  return std::ranges::any_of(some, [&](const BufferRange& one) {
    return std::ranges::any_of(others, [&](const BufferRange& other) {
      return std::less{}(one.start.address(), other.start.address() + other.bytes) &&
             std::less{}(other.start.address(), one.start.address() + one.bytes);
    });
  });
}

/// Whether neither dispatch reads what the other writes. If both write one storage, they write different
/// parts of a concatenation.
bool are_independent(const Dispatch& first, const Dispatch& second) {
  return !first.writes.empty() && !second.writes.empty() && !any_overlap(first.writes, second.reads) &&
         !any_overlap(first.reads, second.writes);
}

/// Owns a handle of the CUDA runtime.
template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Destroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, {current_gpu()}};
}

OwnedEvent record_event(cudaStream_t stream, unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  OwnedEvent owned(event, {current_gpu()});
  check(cudaEventRecord(event, stream), "recording an event");
  return owned;
}

struct GraphCommandBuffer final : CommandBuffer {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
  /// Launched one by one while the caller captures a graph, which cannot launch another graph.
  std::vector<Dispatch> dispatches;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(OwnedEvent event) : event_(std::move(event)) {}

  bool done() const override {
    if (is_forked_from_cuda()) return true;  // `wait` then reports the error.
    const GpuScope scope(event_.get_deleter().gpu);
    return cudaEventQuery(event_.get()) != cudaErrorNotReady;
  }

  void wait() const override {
    const GpuScope scope(event_.get_deleter().gpu);
    check(cudaEventSynchronize(event_.get()), "running a frame");
  }

  cudaEvent_t handle() const { return event_.get(); }

 private:
  OwnedEvent event_;
};

class CudaQueue final : public CommandQueue {
 public:
  CudaQueue(Gpu gpu, std::optional<void*> native_stream) : gpu_(std::move(gpu)) {
    const GpuScope scope(gpu_.index);
    if (!native_stream) own_stream_ = make_stream();
    stream_ = native_stream ? static_cast<cudaStream_t>(*native_stream) : own_stream_.get();
  }

  /// Waits for running work, because other queues may reuse its resources once this queue releases them.
  ~CudaQueue() override {
    if (!running_.empty()) running_.back().event->wait_quietly();
  }

  void write(Location to, std::span<const std::byte> from) override {
    const GpuScope scope(gpu_.index);
    check(cudaMemcpyAsync(to.address(), from.data(), from.size(), cudaMemcpyHostToDevice, stream_),
          "uploading");
  }

  void read(std::span<std::byte> to, Location from) override {
    const GpuScope scope(gpu_.index);
    check(cudaMemcpyAsync(to.data(), from.address(), to.size(), cudaMemcpyDeviceToHost, stream_),
          "downloading");
  }

  void copy(Location to, Location from, std::size_t bytes) override {
    const GpuScope scope(gpu_.index);
    check(cudaMemcpyAsync(to.address(), from.address(), bytes, cudaMemcpyDeviceToDevice, stream_), "copying");
  }

  void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count) override {
    const GpuScope scope(gpu_.index);
    cuda::copy_rows(to, from, bytes, count, stream_);
  }

  void await(std::shared_ptr<const Event> event) override {
    const GpuScope scope(gpu_.index);
    if (const auto* of_gpu = dynamic_cast<const CudaEvent*>(event.get()))
      return check(cudaStreamWaitEvent(stream_, of_gpu->handle()), "waiting for a fence");
    if (!event->done()) gate_.get(gpu_.index, stream_).hold_until(std::move(event));
  }

  void run(std::span<const Dispatch> dispatches) override {
    const GpuScope scope(gpu_.index);
    launch(dispatches, stream_);
  }

  std::unique_ptr<CommandBuffer> record(std::span<const Dispatch> dispatches) override {
    const GpuScope scope(gpu_.index);
    const OwnedGraph graph = capture(dispatches);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph.get(), 0), "building a graph");
    auto command_buffer = std::make_unique<GraphCommandBuffer>();
    command_buffer->graph = {executable, {gpu_.index}};
    command_buffer->dispatches.assign(dispatches.begin(), dispatches.end());
    return command_buffer;
  }

  void run(const CommandBuffer& command_buffer) override {
    const GpuScope scope(gpu_.index);
    const auto& own = static_cast<const GraphCommandBuffer&>(command_buffer);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &capture), "starting a frame");
    if (capture != cudaStreamCaptureStatusNone) return launch(own.dispatches, stream_);
    check(cudaGraphLaunch(own.graph.get(), stream_), "starting a frame");
  }

  void run(ParallelFor loop) override {
    const GpuScope scope(gpu_.index);
    if (loop.count > 0) loop.on_device(stream_);
  }

  void run(const BuiltinLaunch& builtin) override {
    const GpuScope scope(gpu_.index);
    launch_builtin(builtin, stream_);
  }

  std::shared_ptr<Event> flush(std::shared_ptr<const void> in_use) override {
    const GpuScope scope(gpu_.index);
    while (!running_.empty() && running_.front().event->done()) running_.pop_front();
    // With blocking sync, a thread that waits for a fence sleeps and leaves its core to the host application.
    auto event =
        std::make_shared<CudaEvent>(record_event(stream_, cudaEventDisableTiming | cudaEventBlockingSync));
    running_.push_back({event, std::move(in_use)});
    return event;
  }

  void finish() override {
    const GpuScope scope(gpu_.index);
    check(cudaStreamSynchronize(stream_), "running a frame");
    running_.clear();
  }

  std::vector<double> time(std::span<const CommandBuffer* const> command_buffers) override {
    const GpuScope scope(gpu_.index);
    std::vector<OwnedEvent> marks;
    marks.push_back(record_event(stream_, cudaEventDefault));
    for (const CommandBuffer* command_buffer : command_buffers) {
      run(*command_buffer);
      marks.push_back(record_event(stream_, cudaEventDefault));
    }
    finish();
    std::vector<double> milliseconds;
    for (std::size_t i = 0; i < command_buffers.size(); ++i) {
      float elapsed = 0;
      check(cudaEventElapsedTime(&elapsed, marks[i].get(), marks[i + 1].get()), "timing");
      milliseconds.push_back(elapsed);
    }
    return milliseconds;
  }

 private:
  struct Running {
    std::shared_ptr<Event> event;
    std::shared_ptr<const void> in_use;
  };

  /// Launches the kernels. They traverse their images in alternating directions, so that each starts with the
  /// pixels that the previous one left in the L2 cache. Independent neighbours that allow it run as a pair.
  void launch(std::span<const Dispatch> dispatches, cudaStream_t stream) const {
    bool is_reversed = false;
    const Dispatch* unpaired = nullptr;
    for (const Dispatch& dispatch : dispatches) {
      const auto& kernel = static_cast<const CudaKernel&>(*dispatch.kernel);
      const bool turns =
          kernel.is_reversible() && dispatch.range.end - dispatch.range.begin == kernel.work_items();
      if (turns) is_reversed = !is_reversed;
      const bool runs_ahead =
          unpaired != nullptr && kernel.runs_in_pairs() && are_independent(*unpaired, dispatch);
      kernel.launch(dispatch, {stream, gpu_.overlaps_launches, turns && is_reversed, runs_ahead});
      unpaired = kernel.runs_in_pairs() && !runs_ahead ? &dispatch : nullptr;
    }
  }

  /// Captures the launches on a private stream, since the caller's stream may not support capture.
  OwnedGraph capture(std::span<const Dispatch> dispatches) const {
    const OwnedStream stream = make_stream();
    check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "recording a frame");
    cudaGraph_t graph = nullptr;
    try {
      launch(dispatches, stream.get());
    } catch (...) {
      cudaStreamEndCapture(stream.get(), &graph);
      const OwnedGraph discarded(graph, {gpu_.index});
      throw;
    }
    check(cudaStreamEndCapture(stream.get(), &graph), "recording a frame");
    return {graph, {gpu_.index}};
  }

  Gpu gpu_;
  OwnedStream own_stream_;
  cudaStream_t stream_ = nullptr;
  std::deque<Running> running_;
  PerProcess<HostGate> gate_;  ///< Created when the queue first has to wait for the host.
};

}  // namespace

std::unique_ptr<CommandQueue> make_queue(const Gpu& gpu, std::optional<void*> native_stream) {
  return std::make_unique<CudaQueue>(gpu, native_stream);
}

}  // namespace impasto::cuda
