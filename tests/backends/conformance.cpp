#include "backends/conformance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/elements.h"
#include "impasto/error.h"
#include "runtime/internals.h"

#ifdef IMPASTO_HAS_VULKAN
#include "backends/vulkan_host.h"
#endif

namespace impasto {
std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const std::string set : {"avx512", "avx2", "baseline"}) {
    all.push_back({"cpu_" + set, [set] { return open_cpu_backend(3, set); }, Precision::Fp32});
  }
  all.push_back({"cpu_one_thread", [] { return open_cpu_backend(1); }, Precision::Mixed});
  all.push_back({"cpu_fp16", [] { return open_cpu_backend(2); }, Precision::Fp16});
  all.push_back({"cpu_bf16", [] { return open_cpu_backend(2); }, Precision::Bf16});
  const auto open_gpu = [] {
    const Device device("cuda");
    return Internals::state(device).backend;
  };
  all.push_back({"cuda_fp32", open_gpu, Precision::Fp32});
  all.push_back({"cuda_mixed", open_gpu, Precision::Mixed});
  all.push_back({"cuda_fp16", open_gpu, Precision::Fp16});
#ifdef IMPASTO_HAS_VULKAN
  using enum vulkan::Arithmetic;
  const auto with = [](vulkan::Arithmetic arithmetic, WeightPath path = WeightPath::Default) {
    return [=] { return validated_vulkan_backend(arithmetic, path); };
  };
  all.push_back({"vulkan_streamed", with(Matrices, WeightPath::Streamed), Precision::Fp16});
  all.push_back({"vulkan_fp32", with(Fp32), Precision::Fp32});
  all.push_back({"vulkan_mixed", with(Matrices), Precision::Mixed});
  all.push_back({"vulkan_matrices", with(Matrices, WeightPath::SharedMemory), Precision::Fp16});
  all.push_back({"vulkan_packed", with(PackedFp16), Precision::Fp16});
  all.push_back({"vulkan_fp16_storage", with(Fp32), Precision::Fp16});
#endif
  return all;
}

namespace {

/// A storage on the device, between two guard regions that detect out-of-bounds writes.
class GuardedBuffer {
 public:
  GuardedBuffer(Backend& backend, CommandQueue& queue, const std::vector<std::byte>& content)
      : buffer_(backend.allocate(content.size() + 2 * kGuardBytes)), bytes_(guard()) {
    bytes_.insert(bytes_.end(), content.begin(), content.end());
    bytes_.insert(bytes_.end(), guard().begin(), guard().end());
    queue.write({buffer_.get(), 0}, bytes_);
    queue.finish();
  }

  Location location() const { return {buffer_.get(), kGuardBytes}; }

  std::vector<std::byte> read_and_check_guards(CommandQueue& queue) {
    queue.read(bytes_, {buffer_.get(), 0});
    queue.finish();
    EXPECT_EQ(std::memcmp(bytes_.data(), guard().data(), kGuardBytes), 0) << "written before a storage";
    EXPECT_EQ(std::memcmp(&*(bytes_.end() - kGuardBytes), guard().data(), kGuardBytes), 0)
        << "written after a storage";
    return {bytes_.begin() + kGuardBytes, bytes_.end() - kGuardBytes};
  }

 private:
  static constexpr std::size_t kGuardBytes = 4 * kStorageAlignment;
  static const std::vector<std::byte>& guard() {
    static const std::vector<std::byte> bytes = poison(kGuardBytes, 3);
    return bytes;
  }

  std::unique_ptr<Buffer> buffer_;
  std::vector<std::byte> bytes_;
};

Storages reference_result(const Primitive& primitive, Storages memory) {
  std::vector<std::byte*> addresses;
  for (std::vector<std::byte>& storage : memory) addresses.push_back(storage.data());
  evaluate_reference(primitive, addresses);
  return memory;
}

bool is_close(double actual, double expected, DataType type, double tolerance) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return true;
  if (tolerance == 0 || std::isinf(expected)) return false;
  // A value on the boundary between two integers, or between two fp16 values, may round either way.
  const double step = !is_float(type) ? 1 : type == DataType::Float16 ? std::abs(expected) / 1024 : 0;
  return std::abs(actual - expected) <= step + tolerance * (1 + std::abs(expected));
}

/// Checks that each element of `view` is within the tolerance. It then copies the expected bytes into
/// `actual`, so that a later byte comparison finds only stray writes and inexact integers.
void compare_with_tolerance(const View& view, Storages& actual, const Storages& expected, double tolerance) {
  std::byte* ours = actual[view.storage].data();
  const std::byte* theirs = expected[view.storage].data();
  const std::size_t size = size_of(view.type);
  const std::vector<std::int64_t> positions = element_positions(view);
  std::int64_t wrong = 0;
  std::string examples;
  for (std::size_t index = 0; index < positions.size(); ++index) {
    const std::int64_t position = positions[index];
    const auto got = load_element<double>(ours, view.type, position);
    const auto wanted = load_element<double>(theirs, view.type, position);
    const bool close = is_close(got, wanted, view.type, tolerance);
    if (!close && ++wrong <= 4)
      examples += fmt::format("\n  element {} is {} and not {}", index, got, wanted);
    // Large integers that are equal as doubles are left to the byte comparison.
    if (!close || tolerance > 0 || is_float(view.type)) {
      std::memcpy(ours + position * size, theirs + position * size, size);
    }
  }
  EXPECT_EQ(wrong, 0) << "of " << to_string(view.shape) << " in storage " << view.storage << examples;
}

std::string describe_views(const std::vector<const View*>& views) {
  std::string text;
  for (const View* view : views) {
    text += fmt::format("\n  {}: {} {}, offset {}, strides", view->storage, name_of(view->type),
                        to_string(view->shape), view->offset);
    for (const std::int64_t stride : view->strides) text += fmt::format(" {}", stride);
  }
  return text;
}

}  // namespace

void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

void Conformance::SetUp() {
  try {
    backend_ = GetParam().open();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  precision_ = backend_->resolve(GetParam().precision);
  if (precision_ != GetParam().precision) GTEST_SKIP() << "the device does not have this precision";
#ifdef IMPASTO_HAS_VULKAN
  // A software device takes up to a second to compile a case's pipeline, so each subject takes its own sample
  // of them.
  if (GetParam().name.starts_with("vulkan") && is_vulkan_software()) {
    const std::vector<Subject> all = subjects();
    const char* stride = std::getenv("IMPASTO_CASE_STRIDE");
    case_stride_ = stride != nullptr ? std::stoi(stride) : 97;
    first_case_ = static_cast<int>(all.end() - std::ranges::find(all, GetParam().name, &Subject::name) - 1) %
                  case_stride_;
  }
#endif
}

Case Conformance::start(unsigned seed) {
  seed_ = seed;
  return {seed, backend_->stores_fp16(precision_)};
}

double Conformance::tolerance(Agreement agreement) const {
  if (agreement == Agreement::Exact) return 0;
  if (agreement == Agreement::Rounding) return backend_->stores_fp16(precision_) ? 2e-3 : 5e-5;
  return precision_ == Precision::Fp32 ? 2e-4 : precision_ == Precision::Bf16 ? 5e-2 : 1e-2;
}

Storages run_kernel(Backend& backend, const Kernel& kernel, const Storages& initial, std::int64_t ranges) {
  const std::unique_ptr<CommandQueue> queue = backend.create_queue(std::nullopt);
  GuardedBuffer scratch(backend, *queue, poison(kernel.scratch_bytes(), 4));
  GuardedBuffer overflow(backend, *queue, std::vector<std::byte>(sizeof(std::uint32_t)));
  std::vector<GuardedBuffer> buffers;
  std::vector<Location> locations;
  for (const std::vector<std::byte>& content : initial) {
    locations.push_back(buffers.emplace_back(backend, *queue, content).location());
  }

  const std::int64_t items = kernel.work_items();
  for (std::int64_t part = 0; part < ranges; ++part) {
    const WorkRange range{items * part / ranges, items * (part + 1) / ranges};
    const Dispatch dispatch{&kernel, locations, scratch.location(), range, overflow.location()};
    const std::unique_ptr<CommandBuffer> command_buffer = queue->record({&dispatch, 1});
    queue->run(*command_buffer);
    queue->finish();
  }

  scratch.read_and_check_guards(*queue);
  Storages result;
  for (GuardedBuffer& buffer : buffers) result.push_back(buffer.read_and_check_guards(*queue));
  result.push_back(overflow.read_and_check_guards(*queue));
  return result;
}

void Conformance::check(const Case& data, const Primitive& primitive, Agreement agreement) {
  if (case_count_++ % case_stride_ != first_case_) return;
  WeightCache weights;
  check(data, primitive, *backend_->compile(primitive, {data.program(), precision_, weights}), agreement);
}

void Conformance::check(const Case& data, const Primitive& primitive, const Kernel& kernel,
                        Agreement agreement) {
  SCOPED_TRACE(fmt::format("seed {}: {}, by {}\nreads{}\nwrites{}", seed_, describe(primitive), kernel.name(),
                           describe_views(inputs_of(primitive)), describe_views(outputs_of(primitive))));

  // The reference is slow, so its results are cached across subjects, which run one test after another.
  static std::string known_test;
  static std::map<std::pair<unsigned, bool>, Storages> known;
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  if (const std::string test = name.substr(0, name.find('/')); std::exchange(known_test, test) != test) {
    known.clear();
  }
  Storages& expected = known[{seed_, backend_->stores_fp16(precision_)}];
  if (expected.empty()) expected = reference_result(primitive, data.memory());

  Storages whole = run_kernel(*backend_, kernel, data.memory(), 1);
  // A GPU's thread blocks start in any order, which must not affect a convolution's results.
  const bool may_race =
      !backend_->capabilities().runs_on_host() && std::holds_alternative<Convolution>(primitive);
  // A scatter's updates apply in any order, which changes how their floats round.
  const auto* scatter = std::get_if<Scatter>(&primitive);
  const bool is_repeatable = scatter == nullptr || agreement == Agreement::Exact;
  if (is_repeatable && (kernel.work_items() > 1 || may_race)) {
    EXPECT_TRUE(
        run_kernel(*backend_, kernel, data.memory(), std::min<std::int64_t>(kernel.work_items(), 3)) == whole)
        << "a second run, in ranges, gives another result";
  }
  for (const View* view : outputs_of(primitive))
    compare_with_tolerance(*view, whole, expected, tolerance(agreement));
  const auto overflows_fp16 = [&](const View* view) {
    return view->type == DataType::Float16 &&
           std::ranges::any_of(element_positions(*view), [&](std::int64_t position) {
             return std::isinf(load_element<float>(expected[view->storage].data(), view->type, position));
           });
  };
  EXPECT_EQ(whole.back()[0] != std::byte{0}, std::ranges::any_of(outputs_of(primitive), overflows_fp16))
      << "as the flag for overflows";
  for (std::size_t storage = 0; storage < expected.size(); ++storage) {
    EXPECT_TRUE(whole[storage] == expected[storage]) << "stray or wrong bytes in storage " << storage;
  }
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(subjects()), testing::PrintToStringParamName());

}  // namespace impasto
