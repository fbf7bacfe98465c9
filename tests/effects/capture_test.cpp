#include <cuda_runtime_api.h>

#include "networks.h"

namespace impasto {
namespace {

void expect_only_kernels_and_device_copies(cudaGraph_t graph) {
  std::vector<cudaGraphNode_t> nodes(1000);
  std::size_t count = nodes.size();
  ASSERT_EQ(cudaGraphGetNodes(graph, nodes.data(), &count), cudaSuccess);
  for (cudaGraphNode_t node : std::span(nodes).first(count)) {
    cudaGraphNodeType type{};
    cudaGraphNodeGetType(node, &type);
    if (type == cudaGraphNodeTypeKernel) continue;
    cudaMemcpy3DParms copy{};
    ASSERT_EQ(cudaGraphMemcpyNodeGetParams(node, &copy), cudaSuccess);
    for (const void* address : {copy.srcPtr.ptr, copy.dstPtr.ptr}) {
      cudaPointerAttributes attributes{};
      cudaPointerGetAttributes(&attributes, address);
      EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
    }
  }
}

TEST(Capture, TheCallersGraphHoldsTheWholeEffectAndFollowsItsSettings) {
  std::optional<Device> device;
  const std::string refusal = refusal_of([&] { device.emplace("cuda"); });
  if (!device) GTEST_SKIP() << refusal;
  const Queue queue(*device, cudaStreamPerThread);
  const EffectOptions options{
      .edges = true, .feedback = true, .smooths = true, .blend = style_network(2), .seen_size = Size{64, 48}};
  const Tensor pixels = noise_frame({200, 120});
  const DeviceTensor input = queue.upload(pixels);
  const DeviceTensor output = queue.upload(pixels);
  const Texture frame{{}, {200, 120}, {Plane{input.data()}}, Memory::Device};
  const Texture result{{}, {200, 120}, {Plane{output.data()}}, Memory::Device};

  Effect effect(style_network(1), queue, options);
  effect.launch(frame, result);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_EQ(refusal_of([&] { effect.launch(frame, result); }), "none");
  ASSERT_EQ(cudaStreamEndCapture(cudaStreamPerThread, &graph), cudaSuccess);
  expect_only_kernels_and_device_copies(graph);
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);

  Effect twin(style_network(1), Queue(*device), options);
  effect.reset();
  for (const double amount : {0.0, 0.4, 1.0}) {
    const EffectSettings settings{
        .edge_opacity = amount, .mix = amount, .noise = {0.3, 0.1, 0}, .seconds = amount, .frame_share = 0.5};
    effect.set(settings);
    twin.set(settings);
    ASSERT_EQ(cudaGraphLaunch(replay, cudaStreamPerThread), cudaSuccess);
    EXPECT_EQ(distance(queue.read(output), twin.run(pixels)), 0) << amount;
  }
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

}  // namespace
}  // namespace impasto
