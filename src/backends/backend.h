// The device interface. A back end is one folder that implements these classes.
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

#include "backends/loop.h"
#include "backends/weight_cache.h"
#include "base/half.h"
#include "graph/program.h"
#include "graph/target.h"
#include "impasto/textures.h"

namespace impasto {

/// Storages and scratch areas start at multiples of this many bytes.
constexpr std::size_t kStorageAlignment = 256;

/// Memory on a device. `kStorageAlignment` bytes past its end may be read, so that vectors need no masks.
class Buffer {
 public:
  virtual ~Buffer() = default;
  /// The address on the device, for back ends that have addresses.
  virtual std::byte* data() const = 0;
};

struct Location {
  const Buffer* buffer = nullptr;
  std::size_t offset = 0;  ///< In bytes.

  std::byte* address() const { return buffer->data() + offset; }
};

/// Rows of bytes, in any memory that a queue can reach.
struct Rows {
  Memory memory = Memory::Host;
  void* handle = nullptr;  ///< As `Plane::data`.
  std::size_t pitch = 0;   ///< 0 where they have no gaps.
  int slice = 0;           ///< Of an array or a texture.

  bool has_addresses() const { return memory == Memory::Host || memory == Memory::Device; }
};

inline Rows dense_rows(Location location) { return {Memory::Device, location.address()}; }
inline Rows dense_rows(const Tensor& tensor) {
  return {Memory::Host, const_cast<std::byte*>(tensor.bytes().data())};
}

/// Part of a kernel's work: the items in `[begin, end)`.
struct WorkRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Memory of a kernel whose numbers are linear in a convolution's filter and bias. Words that do not depend
/// on those may lie between them. It starts at a multiple of 16 bytes, and may be used up to the next one.
struct PackedNumbers {
  enum class Format : std::uint8_t { Float32, Float16, Bfloat16 };

  std::byte* data = nullptr;  ///< On the device.
  std::size_t bytes = 0;
  Format format = Format::Float32;
};

/// A primitive made ready for one device. It holds packed weights and tables, and no addresses of storages.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// For profiles, such as "winograd 4x4".
  virtual std::string name() const = 0;
  /// Working memory. It starts with any content, and is kept between the ranges of one run.
  virtual std::size_t scratch_bytes() const { return 0; }
  /// Running consecutive ranges of these items, in order, gives the result of running them all at once.
  virtual std::int64_t work_items() const { return 1; }
  /// All that a convolution keeps of its filter and its bias. It lies alike for any values of those.
  virtual std::vector<PackedNumbers> packed_numbers() { return {}; }
};

/// A kernel with the memory to run on. What it refers to outlives it.
struct Dispatch {
  const Kernel* kernel = nullptr;
  std::span<const Location> storages;  ///< By `StorageId`.
  Location scratch;
  WorkRange range;
  /// A 32-bit word. If a value is too large for float16 while that is zero, the kernel writes `tag` there. It
  /// may have no buffer.
  Location overflow;
  std::uint32_t tag = 1;

  /// The address of the view's first element.
  template <class T = std::byte>
  T* address(const View& view) const {
    return reinterpret_cast<T*>(storages[view.storage].address() +
                                view.offset * static_cast<std::int64_t>(size_of(view.type)));
  }
};

/// Dispatches in the form that the device starts fastest, such as a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// The state behind a fence.
class Signal {
 public:
  virtual ~Signal() = default;
  virtual bool done() const = 0;
  /// Throws if the work failed.
  virtual void wait() const = 0;

  void wait_quietly() const {
    try {
      wait();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the failure belongs to its own fence
    }
  }
};

/// Commands run in order. They may not start before `flush` or `finish`, and the host memory, dispatches and
/// recordings that they name must live until they are done.
class CommandQueue {
 public:
  virtual ~CommandQueue() = default;

  virtual void write(Location to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, Location from) = 0;
  virtual void copy(Location to, Location from, std::size_t bytes) = 0;
  /// `count` rows of `bytes` each. At most one side is without addresses, and the rows are all of its slice.
  virtual void copy_rows(Rows to, Rows from, std::size_t bytes, std::size_t count) = 0;
  /// Holds later commands back until the signal, of any queue, is done. Its failure is not theirs.
  virtual void await(std::shared_ptr<const Signal> signal) = 0;
  /// For dispatches that run only once on these addresses.
  virtual void run(std::span<const Dispatch> dispatches) = 0;
  virtual std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) = 0;
  virtual void run(const Recording& recording) = 0;
  virtual void run(Loop loop) = 0;

  /// Starts the commands given so far. `in_use` is kept alive until they are done.
  virtual std::shared_ptr<Signal> flush(std::shared_ptr<const void> in_use) = 0;
  /// Returns once the commands given so far are done.
  virtual void finish() = 0;

  /// Runs the recordings in turn, waits, and gives the milliseconds that each took on the device.
  virtual std::vector<double> time(std::span<const Recording* const> recordings) = 0;
};

/// What `Backend::compile` may throw for a weight that is too large for float16.
struct WeightOverflow : std::exception {
  std::uint32_t tag = 1;  ///< The plan sets it to that of the step's dispatch.
};

/// Throws that for finite weights that would not stay so.
inline void require_halves(std::span<const float> weights) {
  int overflows = 0;
  for (const float weight : weights)
    overflows |=
        static_cast<int>(std::abs(weight) >= Half::kOverflow) & static_cast<int>(!std::isinf(weight));
  if (overflows != 0) throw WeightOverflow();
}

struct CompileContext {
  const Program& program;  ///< For the values of constant storages.
  Precision precision;     ///< Never `Auto`.
  WeightCache& weights;
  bool mixes_weights = false;  ///< Whether a convolution must give its `packed_numbers`.
};

class Backend : public Target {
 public:
  virtual std::string name() const = 0;
  virtual std::string description() const = 0;

  /// How many run its kernels. 0 if the device works while the host goes on.
  virtual int host_threads() const { return 0; }

  /// The precision that runs when `requested` is asked for. Refuses one that the device does not have.
  virtual Precision resolve(Precision requested) const = 0;

  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  /// What `allocate` could still give.
  virtual std::size_t available_memory() const = 0;
  /// A larger arena is of no use: tiles of this size run as fast.
  virtual std::size_t ample_memory() const { return std::numeric_limits<std::size_t>::max(); }
  /// Refuses memory that its queues cannot copy.
  virtual void check_reach(Memory memory) const = 0;
  /// The handle of a `GlTexture`, on a device that reaches those.
  virtual std::shared_ptr<void> open_gl_texture(unsigned /*name*/, unsigned /*target*/) { return nullptr; }
  /// Host memory that the device copies fastest.
  virtual Tensor host_tensor(DataType type, Shape shape) { return {type, std::move(shape)}; }
  /// On the caller's stream, if one is given.
  virtual std::unique_ptr<CommandQueue> create_queue(std::optional<void*> native_stream) = 0;

  virtual std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) = 0;
  /// Calls `job(index)` for each index below `count`, on as many threads as may `compile` at once.
  virtual void run_compile_jobs(std::size_t count, const std::function<void(std::size_t)>& job) {
    for (std::size_t index = 0; index < count; ++index) job(index);
  }
};

}  // namespace impasto
