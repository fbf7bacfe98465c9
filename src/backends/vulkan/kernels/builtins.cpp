#include "backends/vulkan/kernels/builtins.h"

#include "backends/builtins/builtins.h"
#include "backends/vulkan/kernels/operands.h"

namespace impasto::vulkan {
namespace {

/// The shader of each alternative of `BuiltinLaunch::kernel`.
constexpr std::array kBuiltinShaders{"lerp_weights",  "fill_noise",       "downsample",  "refine_flow",
                                     "merge_flows",   "follow_flow",      "pack_guides", "dilate_guides",
                                     "search_guides", "interpolate_plane"};
static_assert(kBuiltinShaders.size() == std::variant_size_v<decltype(BuiltinLaunch::kernel)>);

// The shaders declare these layouts again.
static_assert(sizeof(builtins::Guide) == 12 && sizeof(builtins::Warp) == 20 &&
              sizeof(builtins::WarpGrid) == 24 && sizeof(builtins::GuideSearch) == 64 &&
              sizeof(builtins::LerpWeights::Chunk) == 32 && builtins::LerpWeights::Chunk::kMaxItems == 512);

}  // namespace

void record_builtin(const BuiltinLaunch& launch, Recorder& recorder) {
  constexpr double kMaxItemFlops = 5000;
  std::visit(
      [&]<class Builtin>(const Builtin& builtin) {
        const struct {
          std::int64_t items;
          Builtin parameters;
        } block{launch.work_items, builtin};
        recorder.barrier();
        recorder.dispatch(recorder.pipelines().get({kBuiltinShaders[launch.kernel.index()]}),
                          std::as_bytes(std::span(&block, 1)), {}, groups_for(launch.work_items),
                          shader::kDefaultThreads * kMaxItemFlops);
        recorder.barrier();
      },
      launch.kernel);
}

}  // namespace impasto::vulkan
