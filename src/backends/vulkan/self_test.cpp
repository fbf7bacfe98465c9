#include "backends/vulkan/self_test.h"

#include <cmath>
#include <random>

#include "backends/reference/reference_backend.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/out_of_memory.h"

namespace impasto::vulkan {
namespace {

/// A few primitives on random numbers, which all lie in one program.
class SelfTest {
 public:
  SelfTest() {
    constexpr int kRows = 18;
    constexpr int kColumns = 35;
    constexpr int kInputs = 32;  // These are enough for streamed weights, where the device has them.
    constexpr int kOutputs = 48;
    Convolution conv{.sources = {{{operand({1, kRows, kColumns, kInputs})}}},
                     .rows = {3, 1, 1, {-1}},
                     .columns = {3, 1, 1, {-1}},
                     .filter = random_filter(kOutputs, 3, kInputs),
                     .bias = std::vector(kOutputs, 0.25F),
                     .operands = {{operand({1, kRows, kColumns, kOutputs})}},
                     .output = operand({1, kRows, kColumns, kOutputs})};
    conv.epilogue.add(Op::Add, conv.epilogue.add(Op::Silu, ExprArg::input(0)), ExprArg::input(1));
    program_.steps = {{conv, "a convolution"},
                      {mlp(), "an MLP"},
                      {MatMul{operand({2, 70, 40}), operand({2, 40, 50}), operand({2, 70, 50})}, "a GEMM"},
                      {Attention{.queries = operand({70, 32}),
                                 .keys = operand({80, 32}),
                                 .values = operand({80, 32}),
                                 .biases = {operand({70, 80})},
                                 .output = operand({70, 32})},
                       "attention"},
                      {ChannelAttention{operand({40, 24}), operand({40, 24}), operand({40, 24}), 1e-6F,
                                        operand({}), operand({40, 24})},
                       "channel attention"}};
  }

  /// Throws if a step cannot run, or gives a wrong result.
  void run(Backend& backend) {
    std::erase_if(program_.steps,
                  [&](const Step& step) { return !backend.accepts(step.primitive, Precision::Fp16); });
    std::vector<std::unique_ptr<Kernel>> kernels(program_.steps.size());
    WeightCache weights;
    backend.run_compile_jobs(kernels.size(), [&](std::size_t step) {
      kernels[step] = backend.compile(program_.steps[step].primitive, {program_, Precision::Fp16, weights});
    });
    backend.finalize(kernels);

    std::vector<std::unique_ptr<Buffer>> buffers;
    const auto allocate = [&](std::size_t bytes) {
      return Location{buffers.emplace_back(backend.allocate(bytes)).get()};
    };
    std::vector<Location> locations;
    std::vector<std::byte*> on_host;
    const std::unique_ptr<CommandQueue> queue = backend.create_queue(std::nullopt);
    for (Tensor& tensor : tensors_) {
      queue->write(locations.emplace_back(allocate(tensor.bytes().size())), tensor.bytes());
      on_host.push_back(tensor.bytes().data());
    }
    for (std::size_t step = 0; step < kernels.size(); ++step) {
      const auto& [primitive, name] = program_.steps[step];
      const View& output = *outputs_of(primitive)[0];
      Tensor result(output.type, output.shape);
      queue->run({{Dispatch{kernels[step].get(),
                            locations,
                            allocate(kernels[step]->scratch_bytes()),
                            {0, kernels[step]->work_items()}}}});
      queue->read(result.bytes(), locations[output.storage]);
      queue->finish();
      evaluate_reference(primitive, on_host);
      if (!agree(result, tensors_[output.storage])) fail("{} gave wrong numbers", name);
    }
  }

 private:
  /// Its shader uses matrices in further ways: element by element, broadcast, and from global memory.
  Convolution mlp() {
    constexpr int kOuter = 32;
    constexpr int kHidden = 48;
    HiddenLayer hidden{random_filter(kHidden, 1, kOuter)};
    std::ranges::copy(random_tensor(DataType::Float32, {kHidden}, 1).values<float>(),
                      std::back_inserter(hidden.bias));
    hidden.activation.add(Op::Silu, ExprArg::input(0));
    return {.sources = {{{operand({1, 9, 20, kOuter})}}},
            .layer_norm = FusedLayerNorm(),
            .hidden = hidden,
            .rows = {1, 1, 1, {0}},
            .columns = {1, 1, 1, {0}},
            .filter = random_filter(kOuter, 1, kHidden),
            .bias = std::vector(kOuter, 0.25F),
            .output = operand({1, 9, 20, kOuter})};
  }

  ConvWeights random_filter(int outputs, int taps, int inputs) {
    const Shape shape{1, outputs, taps, taps, inputs};
    return {random_tensor(DataType::Float32, shape, 0.3 / taps),
            {.shape = shape, .strides = dense_strides(shape)}};
  }

  static bool agree(const Tensor& result, const Tensor& expected) {
    constexpr float kTolerance = 0.02F;
    return std::ranges::equal(result.values<Half>(), expected.values<Half>(), [](Half ours, Half right) {
      return std::abs(static_cast<float>(ours) - static_cast<float>(right)) <=
             kTolerance * (1 + std::abs(static_cast<float>(right)));
    });
  }

  Tensor random_tensor(DataType type, const Shape& shape, double bound) {
    Tensor tensor(type, shape);
    std::uniform_real_distribution<double> values(-bound, bound);
    for (std::int64_t i = 0; i < tensor.count(); ++i)
      store_element(tensor.bytes().data(), type, i, values(random_));
    return tensor;
  }

  View operand(const Shape& shape) {
    tensors_.push_back(random_tensor(DataType::Float16, shape, 1));
    return program_.allocate(DataType::Float16, shape);
  }

  std::minstd_rand random_;
  Program program_;
  std::vector<Tensor> tensors_;  ///< The elements of each storage.
};

}  // namespace

std::optional<std::string> run_self_test(Backend& backend) try {
  SelfTest().run(backend);
  return std::nullopt;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  return error.what();
}

}  // namespace impasto::vulkan
