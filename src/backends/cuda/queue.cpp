#include "backends/cuda/queue.h"

#include <deque>

namespace impasto::cuda {
namespace {

/// Owns a handle of the CUDA runtime.
template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::integral_constant<decltype(Destroy), Destroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return OwnedStream(stream);
}

OwnedEvent record_event(cudaStream_t stream, unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  OwnedEvent owned(event);
  check(cudaEventRecord(event, stream), "recording an event");
  return owned;
}

struct GraphRecording final : Recording {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

class EventSignal final : public Signal {
 public:
  explicit EventSignal(OwnedEvent event) : event_(std::move(event)) {}

  bool done() const override { return cudaEventQuery(event_.get()) != cudaErrorNotReady; }
  void wait() const override { check(cudaEventSynchronize(event_.get()), "running a frame"); }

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

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) override {
    const GpuScope scope(gpu_.index);
    const OwnedGraph graph = capture(dispatches);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph.get(), 0), "building a graph");
    auto recording = std::make_unique<GraphRecording>();
    recording->graph.reset(executable);
    return recording;
  }

  void run(const Recording& recording) override {
    const GpuScope scope(gpu_.index);
    check(cudaGraphLaunch(static_cast<const GraphRecording&>(recording).graph.get(), stream_),
          "starting a frame");
  }

  std::shared_ptr<Signal> flush(std::shared_ptr<const void> in_use) override {
    const GpuScope scope(gpu_.index);
    while (!running_.empty() && running_.front().signal->done()) running_.pop_front();
    // A thread that waits for a fence sleeps, and leaves its core to the host application.
    auto signal =
        std::make_shared<EventSignal>(record_event(stream_, cudaEventDisableTiming | cudaEventBlockingSync));
    running_.push_back({signal, std::move(in_use)});
    return signal;
  }

  void finish() override {
    const GpuScope scope(gpu_.index);
    check(cudaStreamSynchronize(stream_), "running a frame");
    running_.clear();
  }

  std::vector<double> time(std::span<const Recording* const> recordings) override {
    const GpuScope scope(gpu_.index);
    std::vector<OwnedEvent> marks;
    marks.push_back(record_event(stream_, cudaEventDefault));
    for (const Recording* recording : recordings) {
      run(*recording);
      marks.push_back(record_event(stream_, cudaEventDefault));
    }
    finish();
    std::vector<double> milliseconds;
    for (std::size_t i = 0; i < recordings.size(); ++i) {
      float elapsed = 0;
      check(cudaEventElapsedTime(&elapsed, marks[i].get(), marks[i + 1].get()), "timing");
      milliseconds.push_back(elapsed);
    }
    return milliseconds;
  }

 private:
  struct Running {
    std::shared_ptr<Signal> signal;
    std::shared_ptr<const void> in_use;
  };

  /// On a stream of its own, since the caller's may be one that cannot capture.
  OwnedGraph capture(std::span<const Dispatch> dispatches) const {
    const OwnedStream stream = make_stream();
    check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "recording a frame");
    cudaGraph_t graph = nullptr;
    try {
      for (const Dispatch& dispatch : dispatches)
        static_cast<const CudaKernel*>(dispatch.kernel)
            ->launch(dispatch, {stream.get(), gpu_.overlaps_launches});
    } catch (...) {
      cudaStreamEndCapture(stream.get(), &graph);
      const OwnedGraph discarded(graph);
      throw;
    }
    check(cudaStreamEndCapture(stream.get(), &graph), "recording a frame");
    return OwnedGraph(graph);
  }

  Gpu gpu_;
  OwnedStream own_stream_;
  cudaStream_t stream_ = nullptr;
  std::deque<Running> running_;
};

}  // namespace

std::unique_ptr<CommandQueue> make_queue(const Gpu& gpu, std::optional<void*> native_stream) {
  return std::make_unique<CudaQueue>(gpu, native_stream);
}

}  // namespace impasto::cuda
