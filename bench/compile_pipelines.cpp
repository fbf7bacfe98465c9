// Usage: compile_pipelines MODEL.onnx HEIGHT WIDTH [fp32]
//
// Compiles the Vulkan pipelines of an NCHW model, and prints each step's kernel with the time that it took.
// Nothing runs, so it works with a driver that has no GPU: see bench/amd_registers.py.
#include <fmt/format.h>

#include <chrono>

#include "backends/vulkan/open.h"
#include "passes/optimize.h"
#include "runtime/internals.h"

using namespace impasto;

namespace {

/// A driver without a GPU has no memory.
struct NoUploader final : vulkan::Uploader {
  using Uploader::Uploader;
  std::shared_ptr<const vulkan::Allocation> upload(std::span<const std::byte> /*bytes*/,
                                                   Order /*order*/) override {
    return std::make_shared<vulkan::Allocation>();
  }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: compile_pipelines MODEL.onnx HEIGHT WIDTH [fp32]");
  const vulkan::Instance& instance = vulkan::Instance::shared();
  const auto context = std::make_shared<vulkan::Context>(
      std::make_shared<vulkan::LogicalDevice>(instance, vulkan::physical_devices(instance).at(0)));
  const std::shared_ptr<Backend> backend =
      vulkan::open_untested(context, std::make_shared<NoUploader>(context));
  const Precision precision = argc > 4 ? Precision::Fp32 : Precision::Fp16;
  const Model model = Model::load(argv[1]);
  std::vector<InputSpec> inputs;
  for (const TensorInfo& input : model.info().inputs) {
    Shape shape = input.shape;
    if (shape.size() == 4) shape = {1, shape[1], std::stoi(argv[2]), std::stoi(argv[3])};
    inputs.push_back({input.type, shape});
  }
  Program program = lower_model(model, inputs);
  optimize(program, *backend, precision, /*fuse=*/true, {});
  WeightCache weights;
  for (const Step& step : program.steps) {
    const auto start = std::chrono::steady_clock::now();
    const std::unique_ptr<Kernel> kernel = backend->compile(step.primitive, {program, precision, weights});
    backend->finalize({&kernel, 1});
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    fmt::print("step {:7.1f} ms  {} [{}]\n", taken.count(), describe(step.primitive), kernel->name());
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
