// The device interface. A back end is one folder that implements these classes, and a row in registry.cpp.
#pragma once

#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/capabilities.h"
#include "backends/parallel_for.h"
#include "backends/weight_cache.h"
#include "base/half.h"
#include "graph/program.h"
#include "graph/target.h"
#include "impasto/textures.h"

namespace impasto {

struct BuiltinLaunch;

/// Storages and scratch areas start at multiples of this many bytes.
constexpr std::size_t kStorageAlignment = 256;

/// Memory on a device. Kernels may read `kStorageAlignment` bytes past its end, so vector loads need no
/// masks.
class Buffer {
 public:
  virtual ~Buffer() = default;
  /// Gives the address on the device. The host dereferences it only if the device `runs_on_host`.
  virtual std::byte* data() const = 0;
};

struct Location {
  const Buffer* buffer = nullptr;
  std::size_t offset = 0;  ///< In bytes.

  std::byte* address() const { return buffer->data() + offset; }
};

struct BufferRange {
  Location start;
  std::size_t bytes = 0;
};

/// Rows of bytes in any memory that a queue can access: that of the host, of the device, or of a texture.
struct PitchedMemory {
  Memory memory = Memory::Host;
  void* handle = nullptr;  ///< An address or a texture's handle, as in `Plane::data`.
  std::size_t pitch = 0;   ///< The bytes from one row to the next, or 0 if the rows have no gaps.
  int slice = 0;           ///< The layer of an array texture, or the depth in a 3D one.

  bool has_addresses() const { return memory == Memory::Host || memory == Memory::Device; }
};

inline PitchedMemory dense_rows(Location location) { return {Memory::Device, location.address()}; }
inline PitchedMemory dense_rows(const Tensor& tensor) {
  return {Memory::Host, const_cast<std::byte*>(tensor.bytes().data())};
}

/// A texture that a graphics API of the host application owns.
struct ExternalTexture {
  Memory memory = Memory::OpenGl;  ///< Names the API.
  std::uint64_t handle = 0;
  std::uint32_t target = 0;  ///< The API's code for 2D, array or 3D.
};

/// A semaphore that a graphics API of the host application owns.
struct ExternalSemaphore {
  std::uint64_t handle = 0;
  std::uint64_t value = 0;  ///< The value of a timeline semaphore.
};

/// The work items in `[begin, end)`, which are part of a kernel's work.
struct WorkRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Packed weights on the device, which are a linear function of a convolution's filter and bias. Words that
/// do not depend on those may lie between them. The span starts at a multiple of 16 bytes, and may be
/// accessed up to the next multiple past its end.
struct PackedWeightSpan {
  enum class Format : std::uint8_t { Float32, Float16, Bfloat16 };

  std::byte* data = nullptr;
  std::size_t bytes = 0;
  Format format = Format::Float32;
};

/// A primitive that is compiled for one device. It holds packed weights and tables, but no address of any
/// storage.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Names the algorithm for profiles, such as "winograd 4x4".
  virtual std::string name() const = 0;
  /// The size of its workspace, which starts uninitialised and is kept between the ranges of one run.
  virtual std::size_t scratch_bytes() const { return 0; }
  /// Running consecutive ranges of these items, in order, gives the same result as running them all at once.
  virtual std::int64_t work_items() const { return 1; }
  /// Gives all that a convolution keeps of its filter and bias. The layout does not depend on their values.
  virtual std::vector<PackedWeightSpan> packed_weights() { return {}; }
};

/// A kernel with the memory to run on. All that it refers to must outlive it.
struct Dispatch {
  const Kernel* kernel = nullptr;
  std::span<const Location> storages;  ///< Indexed by `StorageId`.
  Location scratch;
  WorkRange range;
  /// A 32-bit flag, whose buffer may be null. A kernel that meets a value too large for float16 writes `tag`
  /// there, unless the flag is set already.
  Location overflow;
  std::uint32_t tag = 1;
  /// The memory that the kernel may read and write, its scratch included. Two dispatches need a barrier
  /// between them only if one writes what the other accesses. A plan fills these in. A dispatch without
  /// `writes` may access anything.
  std::span<const BufferRange> reads;
  std::span<const BufferRange> writes;

  /// Gives the address of the view's first element.
  template <class T = std::byte>
  T* address(const View& view) const {
    return reinterpret_cast<T*>(storages[view.storage].address() +
                                view.offset * static_cast<std::int64_t>(size_of(view.type)));
  }
};

/// Dispatches that are recorded once, in the form that the device launches fastest, and are replayed for each
/// frame.
class CommandBuffer {
 public:
  virtual ~CommandBuffer() = default;
};

/// Marks a point in a queue's work. A `Fence` is the public handle of one.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool done() const = 0;
  /// Blocks until the work is done, and throws if it failed.
  virtual void wait() const = 0;
  void wait_quietly() const {
    try {
      wait();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the failure belongs to its own fence
    }
  }
};

/// Runs commands in order. They need not start before `flush` or `finish`. The host memory, dispatches and
/// command buffers that they refer to must live until they are done.
class CommandQueue {
 public:
  virtual ~CommandQueue() = default;

  virtual void write(Location to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, Location from) = 0;
  virtual void copy(Location to, Location from, std::size_t bytes) = 0;
  /// Copies `count` rows of `bytes` each. At most one side is a texture, and then the rows cover its slice.
  virtual void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count) = 0;
  /// Holds later commands back until an event of any queue is done. They run even if its work failed.
  virtual void await(std::shared_ptr<const Event> event) = 0;
  /// These two make later commands wait for a semaphore, and the next flush signal one.
  virtual void await_semaphore(ExternalSemaphore /*semaphore*/) {
    throw Error("this device has no semaphores");
  }
  virtual void signal_semaphore(ExternalSemaphore /*semaphore*/) {
    throw Error("this device has no semaphores");
  }

  /// Runs dispatches without recording them, for those that run only once on these addresses.
  virtual void run(std::span<const Dispatch> dispatches) = 0;
  virtual std::unique_ptr<CommandBuffer> record(std::span<const Dispatch> dispatches) = 0;
  virtual void run(const CommandBuffer& command_buffer) = 0;
  virtual void run(const BuiltinLaunch& launch) = 0;
  /// Is called only on a device with `Capabilities::has_parallel_for`.
  virtual void run(ParallelFor loop) = 0;

  /// Starts the commands given so far, and keeps `in_use` alive until they are done.
  virtual std::shared_ptr<Event> flush(std::shared_ptr<const void> in_use) = 0;
  /// Returns once the commands given so far are done.
  virtual void finish() = 0;

  /// Runs the command buffers in turn, waits, and gives the milliseconds that each took on the device.
  virtual std::vector<double> time(std::span<const CommandBuffer* const> command_buffers) = 0;
};

/// `Backend::compile` may throw this for a weight that is too large for float16.
struct WeightOverflow : std::exception {
  std::uint32_t tag = 1;  ///< The plan sets it to the `Dispatch::tag` of the step.
};

/// Throws `WeightOverflow` if a finite weight would round to infinity in float16.
inline void require_fp16_range(std::span<const float> weights) {
  int overflows = 0;
  for (const float weight : weights)
    overflows |=
        static_cast<int>(std::abs(weight) >= Half::kOverflow) & static_cast<int>(!std::isinf(weight));
  if (overflows != 0) throw WeightOverflow();
}

struct CompileContext {
  const Program& program;  ///< Holds the values of constant storages.
  Precision precision;     ///< It is never `Auto`.
  WeightCache& weights;
  bool mixes_weights = false;  ///< Whether a convolution's kernel must implement `packed_weights`.
};

/// One open device.
class Backend : public Target {
 public:
  /// The name by which `Device` opens it.
  virtual std::string name() const = 0;
  /// Describes the hardware for people.
  virtual std::string description() const = 0;
  /// Tells the user if the device runs more slowly than it should, and why.
  virtual std::string note() const { return {}; }
  virtual Capabilities capabilities() const = 0;
  /// Gives the precision that runs when `requested` is asked for. Refuses one that the device does not have.
  virtual Precision resolve(Precision requested) const = 0;

  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  /// The bytes that `allocate` could still give, in all.
  virtual std::size_t available_memory() const = 0;
  /// Allocates the kind of host memory that the device copies fastest, such as pinned memory.
  virtual Tensor host_tensor(DataType type, Shape shape) { return {type, std::move(shape)}; }
  /// Throws if its queues cannot copy this kind of memory.
  virtual void require_access(Memory memory) const = 0;
  /// Gives the `PitchedMemory::handle` of a texture whose kind of memory `require_access` accepts.
  virtual std::shared_ptr<void> import_texture(const ExternalTexture& /*texture*/) { return nullptr; }

  /// Makes a queue on the host application's own stream, if one is given.
  virtual std::unique_ptr<CommandQueue> create_queue(std::optional<void*> native_stream) = 0;

  virtual std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) = 0;
  /// Calls `job(index)` for each index below `count`, on as many threads as may `compile` at once.
  virtual void run_compile_jobs(std::size_t count, const std::function<void(std::size_t)>& job) {
    for (std::size_t index = 0; index < count; ++index) job(index);
  }
  /// Does the slow work that these kernels would otherwise do when they first run, such as a driver's
  /// compilation. A plan that is made only to learn its size skips this.
  virtual void finalize(std::span<const std::unique_ptr<Kernel>> /*kernels*/) {}
};

}  // namespace impasto
