#include "impasto/model.h"

#include <fmt/ranges.h>

#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "formats/onnx.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

ModelInfo describe(const Graph& graph) {
  ModelInfo info{graph.inputs,
                 graph.outputs,
                 graph.producer,
                 graph.opset,
                 0,
                 graph.metadata,
                 unsupported_features(graph)};
  for (const auto& [name, tensor] : graph.constants) {
    // 64-bit integers are shapes and axes; the narrower ones are quantised weights.
    if (tensor.type() != DataType::Int64) info.parameter_count += tensor.count();
  }
  return info;
}

}  // namespace

Model Internals::make_model(Graph graph) {
  auto state = std::make_shared<Model::State>();
  state->info = describe(graph);
  if (!state->info.unsupported.empty()) {
    fail("the model needs what Impasto does not support: {}",
         fmt::format("{}", fmt::join(state->info.unsupported, "; ")));
  }
  state->graph = std::move(graph);
  return Model(std::move(state));
}

Model Model::load(const std::filesystem::path& file) { return Internals::make_model(read_onnx(file)); }

Model Model::from_bytes(std::span<const std::byte> onnx, const std::filesystem::path& folder) {
  return Internals::make_model(parse_onnx(onnx, folder));
}

ModelInfo Model::inspect(const std::filesystem::path& file) { return describe(read_onnx(file)); }

const ModelInfo& Model::info() const { return state_->info; }

Program lower_model(const Model& model, std::span<const InputSpec> inputs, int planar_channel_limit) {
  auto& state = Internals::state(model);
  return lower(state.graph, inputs, state.folded, {evaluate_reference, planar_channel_limit});
}

}  // namespace impasto
