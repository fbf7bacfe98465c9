// Times the operators that only move or generate data against a plain copy, and prints a Markdown table.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "impasto/error.h"
#include "impasto/operators.h"
#include "impasto/session.h"

namespace impasto {
namespace {

/// The batch size, which makes each tensor about 256 MB, more than any cache holds.
constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kEnd = 1 << 30;
constexpr int kRounds = 7;

struct Case {
  std::string title;
  std::string op;
  Shape image;  ///< The shape of one image of the batch.
  std::vector<Tensor> constants;
  Attributes attributes;
  DataType type = DataType::Float32;
  double fraction_read = 1;  ///< The fraction of the input's cache lines that the operator reads.
};

Tensor shuffled(std::int64_t count) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand());
  return Tensor::integers(order);
}

std::vector<Case> cases() {
  const auto list = Tensor::integers;
  const Shape planes{16, 512, 512};
  const Tensor off_and_on = Tensor::floats({2}, {0, 1});
  const auto transpose = [](const std::string& what, const Shape& image, const Shape& order,
                            DataType type = DataType::Float32) {
    return Case{"transpose " + what, "Transpose", image, {}, {{"perm", order}}, type};
  };
  std::vector<Case> all{
      {"copy", "Identity", planes},
      {"strided copy (crop)",
       "Slice",
       planes,
       {list({3, 3}), list({-3, -3}), list({2, 3})},
       {},
       DataType::Float32,
       0.99},
      {"slice, step 2 down",
       "Slice",
       planes,
       {list({0}), list({kEnd}), list({2}), list({2})},
       {},
       DataType::Float32,
       0.5},
      {"slice, step 3 across", "Slice", planes, {list({0}), list({kEnd}), list({3}), list({3})}},
      {"slice, step -1 across", "Slice", planes, {list({-1}), list({-kEnd}), list({3}), list({-1})}},
      {"tile 2x2", "Tile", {16, 256, 256}, {list({1, 1, 2, 2})}},
      {"gather rows", "Gather", planes, {shuffled(512)}, {{"axis", 2}}},
      {"gather columns", "Gather", planes, {shuffled(512)}, {{"axis", 3}}},
      {"one-hot, 21 last", "OneHot", {448, 448}, {list({21}), off_and_on}, {}, DataType::Int64},
      {"one-hot, 16 planes", "OneHot", {512, 512}, {list({16}), off_and_on}, {{"axis", 1}}, DataType::Int64}};
  for (const char* mode : {"constant", "edge", "reflect", "symmetric", "wrap"})
    all.push_back(
        {fmt::format("pad, {}", mode), "Pad", planes, {list({0, 0, 3, 3, 0, 0, 3, 3})}, {{"mode", mode}}});
  all.insert(all.end(),
             {{"pad, reflect, float16",
               "Pad",
               {32, 512, 512},
               {list({0, 0, 3, 3, 0, 0, 3, 3})},
               {{"mode", "reflect"}},
               DataType::Float16},
              {"pad channels, NCHW", "Pad", planes, {list({0, 1, 0, 0, 0, 1, 0, 0})}, {{"mode", "edge"}}},
              {"pad channels, NHWC 3 to 4", "Pad", {1024, 1024, 3}, {list({0, 0, 0, 0, 0, 0, 0, 1})}},
              {"random uniform", "RandomUniformLike", planes, {}, {{"seed", 1}}, DataType::Float32, 0},
              {"random normal", "RandomNormalLike", planes, {}, {{"seed", 1}}, DataType::Float32, 0},
              transpose("matrices", {2048, 2048}, {0, 2, 1}),
              transpose("matrices, float16", {2048, 4096}, {0, 2, 1}, DataType::Float16),
              transpose("NCHW to NHWC, 64", {64, 256, 256}, {0, 2, 3, 1}),
              transpose("NHWC to NCHW, 64", {256, 256, 64}, {0, 3, 1, 2}),
              transpose("NCHW to NHWC, 3", {3, 1080, 1280}, {0, 2, 3, 1}),
              transpose("NHWC to NCHW, 3", {1080, 1280, 3}, {0, 3, 1, 2}),
              transpose("NHWC to NCHW, 3, uint8", {2160, 2560, 3}, {0, 3, 1, 2}, DataType::UInt8),
              transpose("8 axes reversed", {8, 8, 8, 8, 8, 8, 16}, {7, 6, 5, 4, 3, 2, 1, 0})});
  return all;
}

Model model_of(const Case& one) {
  ModelBuilder builder;
  std::vector<std::string> inputs{
      builder.input("x", one.type, Shape(one.image.size() + 1, TensorInfo::kAnySize))};
  for (const Tensor& constant : one.constants) inputs.push_back(builder.constant(constant));
  builder.output("y", builder.add(one.op, inputs, one.attributes));
  return builder.build();
}

/// Returns an input of random integers that every type can represent. For int64 they are valid class indices.
NamedTensors noise(const Case& one, std::int64_t batch) {
  Tensor bytes(DataType::UInt8, one.image);
  std::minstd_rand random;
  for (std::uint8_t& byte : bytes.values<std::uint8_t>())
    byte = random() % (one.type == DataType::Int64 ? 16 : 256);
  const Tensor image = bytes.converted(one.type);
  Shape shape = one.image;
  shape.insert(shape.begin(), batch);
  Tensor all(one.type, shape);
  for (auto next = all.bytes().begin(); next != all.bytes().end();)
    next = std::ranges::copy(image.bytes(), next).out;
  return {{"x", all}};
}

void check_against_reference(const Case& one, const Device& device) {
  const NamedTensors input = noise(one, 1);
  const auto result_on = [&](const Device& each) {
    return Session(model_of(one), each, {.precision = Precision::Fp32})
        .run(input)[0]
        .converted(DataType::Float32);
  };
  const Tensor ours = result_on(device);
  const Tensor expected = result_on(Device("reference"));
  if (!std::ranges::equal(ours.values<float>(), expected.values<float>(),
                          [](float a, float b) { return std::abs(a - b) < 1e-4; }))
    throw Error(one.title + " differs from the reference");
}

/// The bandwidth baseline: a `memcpy` that is split among the threads, or the GPU's own copy.
class PlainCopy {
 public:
  PlainCopy(const Device& device, int threads)
      : queue_(device),
        threads_(device.name() == "cpu" ? threads : 0),
        from_(queue_.upload(Tensor(DataType::UInt8, {kBytes}))),
        to_(queue_.upload(Tensor(DataType::UInt8, {kBytes}))) {
    queue_.fence().wait();
  }

  /// Measures the bandwidth, counting both the bytes read and the bytes written.
  double bytes_per_millisecond() const {
    const int copies = threads_ > 0 ? 2 : 100;
    const auto start = std::chrono::steady_clock::now();
    for (int copy = 0; copy < copies; ++copy) start_copy();
    queue_.fence().wait();
    return 2.0 * kBytes * copies /
           std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  static constexpr std::int64_t kBytes = 256 << 20;

  void start_copy() const {
    if (threads_ == 0) queue_.write(to_, from_);
    std::vector<std::jthread> workers;
    workers.reserve(threads_);
    for (std::int64_t thread = 0; thread < threads_; ++thread) {
      workers.emplace_back([this, thread, chunk = kBytes / threads_] {
        std::memcpy(static_cast<char*>(to_.data()) + thread * chunk,
                    static_cast<char*>(from_.data()) + thread * chunk, chunk);
      });
    }
  }

  Queue queue_;
  int threads_;
  DeviceTensor from_;
  DeviceTensor to_;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void print_row(const Case& one, const Device& device, const PlainCopy& copy) {
  check_against_reference(one, device);
  const NamedTensors input = noise(one, kBatch);
  Session session(model_of(one), device, {.precision = Precision::Fp32});
  const double bytes = static_cast<double>(session.run(input)[0].bytes().size()) +
                       static_cast<double>(input.at("x").bytes().size()) * one.fraction_read;
  std::vector<double> ours;
  std::vector<double> plain;
  for (int round = 0; round < kRounds; ++round) {
    plain.push_back(copy.bytes_per_millisecond());
    session.time_frame();
    ours.push_back(bytes / session.time_frame());
  }
  fmt::print("| {} | {:.1f} | {:.1f} | {:.0f}% |\n", one.title, median(ours) / 1e6, median(plain) / 1e6,
             100 * median(ours) / median(plain));
}

}  // namespace
}  // namespace impasto

int main(int count, char** arguments) try {
  if (count < 3) throw impasto::Error("usage: time_movement DEVICE THREADS [PART OF A TITLE]");
  const int threads = std::stoi(arguments[2]);
  const impasto::Device device(arguments[1], threads);
  const impasto::PlainCopy copy(device, threads);
  fmt::print("{}\n\n| Operation | GB/s | Plain copy | Share |\n|---|---:|---:|---:|\n", device.description());
  for (const impasto::Case& one : impasto::cases()) {
    if (count == 3 || one.title.find(arguments[3]) != std::string::npos)
      impasto::print_row(one, device, copy);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
