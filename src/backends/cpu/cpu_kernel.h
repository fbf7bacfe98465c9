// The base class of the CPU back end's kernels, and the functions that compile each primitive.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "backends/cpu/box.h"
#include "backends/host_backend.h"
#include "platform/thread_pool.h"

namespace impasto::cpu {

struct Machine {
  Microkernels simd;
  Index cache_bytes = 0;  ///< The size of one core's L2 cache.
  /// The cost of loading a line from the last-level cache, in units of one vector multiply-add.
  double shared_line_cost = 0;
  ThreadPool pool;
};

struct Setup {
  std::shared_ptr<Machine> machine;
  Backend& backend;  ///< The back end, which allocates packed weights.
  const CompileContext& context;
};

/// The elements per task of a memory-bound kernel. That is a few microseconds of work, and fits the cache.
constexpr Index kTaskElements = 16384;

/// Returns whether a result would be evicted before it is read. Non-temporal stores are then faster, since
/// they do not read the lines that they overwrite.
inline bool outgrows_caches(const View& view) { return view.count() * size_of(view.type) >= 32 << 20; }

inline void raise_overflow(const Dispatch& dispatch) {
  if (dispatch.overflow.buffer == nullptr) return;
  std::uint32_t none = 0;
  std::atomic_ref(*reinterpret_cast<std::uint32_t*>(dispatch.overflow.address()))
      .compare_exchange_strong(none, dispatch.tag);
}

/// A kernel whose scratch is one workspace per thread, followed by an area that the threads share.
class CpuKernel : public HostKernel {
 public:
  std::string name() const final { return name_; }
  std::size_t scratch_bytes() const final {
    return (workspace_floats_ * machine_->pool.size() + shared_floats_) * sizeof(float);
  }

 protected:
  CpuKernel(const Setup& setup, std::string name) : machine_(setup.machine), name_(std::move(name)) {}

  const Microkernels& simd() const { return machine_->simd; }
  ThreadPool& pool() const { return machine_->pool; }

  /// Reserves `floats` in every workspace, and returns their offset in floats.
  Index reserve_workspace(Index floats) {
    const Index offset = workspace_floats_;
    workspace_floats_ += round_up(floats, kLineFloats);
    return offset;
  }
  void reserve_shared(Index floats) { shared_floats_ = floats; }
  float* shared(const Dispatch& dispatch) const { return workspace(dispatch, pool().size()); }

  /// Calls `task(item, workspace)` for each item in the dispatch's range, on all threads.
  template <class Task>
  void for_each(const Dispatch& dispatch, const Task& task) const {
    for_each(dispatch, dispatch.range, task);
  }

  template <class Task>
  void for_each(const Dispatch& dispatch, WorkRange range, const Task& task) const {
    if (range.begin >= range.end) return;
    pool().run(range.end - range.begin, [&](Index offset, int thread) {
      task(range.begin + offset, workspace(dispatch, thread));
      simd().flush_streams();
      if (std::exchange(fp16_overflow, false)) raise_overflow(dispatch);
    });
  }

  /// Returns whether the dispatch runs the last work item.
  bool completes(const Dispatch& dispatch) const {
    return dispatch.range.begin < dispatch.range.end && dispatch.range.end == work_items();
  }

 private:
  float* workspace(const Dispatch& dispatch, int thread) const {
    if (scratch_bytes() == 0) return nullptr;
    return reinterpret_cast<float*>(dispatch.scratch.address()) + thread * workspace_floats_;
  }

  std::shared_ptr<Machine> machine_;
  std::string name_;
  Index workspace_floats_ = 0;
  Index shared_floats_ = 0;
};

std::unique_ptr<Kernel> compile(const Convolution& conv, const Setup& setup);
std::unique_ptr<Kernel> compile(const ConvBackwardWeights& wgrad, const Setup& setup);
std::unique_ptr<Kernel> compile(const Elementwise& map, const Setup& setup);
std::unique_ptr<Kernel> compile(const Pad& pad, const Setup& setup);
std::unique_ptr<Kernel> compile(const Gather& gather, const Setup& setup);
std::unique_ptr<Kernel> compile(const Scatter& scatter, const Setup& setup);
std::unique_ptr<Kernel> compile(const OneHot& hot, const Setup& setup);
std::unique_ptr<Kernel> compile(const TopK& top, const Setup& setup);
std::unique_ptr<Kernel> compile(const Random& random, const Setup& setup);
std::unique_ptr<Kernel> compile(const Reduce& reduce, const Setup& setup);
std::unique_ptr<Kernel> compile(const InstanceNormStats& norm, const Setup& setup);
std::unique_ptr<Kernel> compile(const LayerNorm& norm, const Setup& setup);
std::unique_ptr<Kernel> compile(const Softmax& softmax, const Setup& setup);
std::unique_ptr<Kernel> compile(const MatMul& matmul, const Setup& setup);
std::unique_ptr<Kernel> compile(const Attention& attention, const Setup& setup);
std::unique_ptr<Kernel> compile(const ChannelAttention& attention, const Setup& setup);
std::unique_ptr<Kernel> compile(const Pool& pool, const Setup& setup);
std::unique_ptr<Kernel> compile(const Resample& resample, const Setup& setup);
std::unique_ptr<Kernel> compile(const GridSample& sample, const Setup& setup);
/// Returns null unless the copy outgrows the caches, and its views are contiguous along different axes for at
/// least four cache lines.
std::unique_ptr<Kernel> compile_large_transpose(const View& from, const View& to, const Setup& setup);

/// These functions implement the queries of `Target`.
bool accepts(const Convolution& conv, Precision precision);
bool accepts(const Elementwise& map);
bool accepts(const Attention& attention);
bool accepts(const ChannelAttention& attention);
bool prefers_phases(const Convolution& conv, const Machine& machine, Precision precision);

}  // namespace impasto::cpu
