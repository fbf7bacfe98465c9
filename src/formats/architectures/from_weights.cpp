#include "formats/architectures/from_weights.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "formats/architectures/architectures.h"
#include "formats/weights/pytorch.h"
#include "formats/weights/safetensors.h"

namespace impasto {
namespace architectures {
namespace {

using weights::StateDict;

struct Architecture {
  std::string_view name;
  Value (*build)(const Module& net);
  /// Any one of these tensors identifies the architecture.
  std::array<std::string_view, 3> landmarks;
};

/// HAT has the landmark of SwinIR too, so it comes first.
constexpr Architecture kArchitectures[] = {
    {"ESRGAN",
     esrgan,
     {"model.1.sub.0.RDB1.conv1.0.weight", "RRDB_trunk.0.RDB1.conv1.weight", "body.0.rdb1.conv1.weight"}},
    {"Compact", compact, {"body.1.weight"}},
    {"SPAN", span, {"block_1.c1_r.eval_conv.weight", "block_1.c1_r.sk.weight"}},
    {"RealPLKSR", real_plksr, {"feats.1.channel_mixer.0.weight"}},
    {"Real-CUGAN", real_cugan, {"unet1.conv2.seblock.conv1.weight"}},
    {"OmniSR", omnisr, {"residual_layer.0.esa.conv_f.weight"}},
    {"HAT", hat, {"relative_position_index_OCA"}},
    {"SwinIR", swinir, {"layers.0.residual_group.blocks.0.attn.relative_position_bias_table"}},
    {"DAT", dat, {"layers.0.blocks.0.attn.attns.0.rpe_biases"}},
    {"DRUNet", drunet, {"m_down1.0.res.0.weight"}},
    {"NAFNet", nafnet, {"middle_blks.0.sca.1.weight"}},
};

constexpr std::string_view kExportAdvice =
    "export the model to ONNX, with chaiNNer or with torch.onnx.export as docs/recipes.md shows";

const Architecture* identify(const StateDict& tensors) {
  const auto* found = std::ranges::find_if(kArchitectures, [&](const Architecture& each) {
    return std::ranges::any_of(
        each.landmarks, [&](std::string_view name) { return !name.empty() && tensors.contains(name); });
  });
  return found == std::end(kArchitectures) ? nullptr : found;
}

/// Scalars are counters and markers, such as the step of the training.
bool is_scalar(const StateDict::value_type& entry) { return entry.second.shape().empty(); }

/// Returns the prefix that a trainer has put before the network's names, or an empty text.
std::string outer_prefix(const StateDict& tensors) {
  // A moving average of the weights is the one that is meant for use. A name such as "model" selects only a
  // dictionary of its own, since it could otherwise be one part of a larger network.
  constexpr std::string_view kPreferred[] = {
      "params_ema/", "params_ema.", "params-ema/", "generator_ema.", "ema_model.", "model_state_dict/",
      "state_dict/", "params/",     "params.",     "generator/",     "generator.", "netG/",
      "model/",      "net/"};
  std::set<std::string_view> prefixes;
  for (const auto& entry : tensors) {
    const std::string_view name = entry.first;
    if (!is_scalar(entry)) prefixes.insert(name.substr(0, name.find_first_of("./") + 1));
  }
  for (const std::string_view prefix : kPreferred) {
    if (prefixes.contains(prefix)) return std::string(prefix);
  }
  return std::string(prefixes.size() == 1 ? *prefixes.begin() : "");
}

/// Removes wrappers such as "params_ema" and "module." until the names are those of an architecture.
const Architecture& unwrap(StateDict& tensors) {
  constexpr int kMaxWrappers = 8;
  for (int depth = 0; depth <= kMaxWrappers; ++depth) {
    if (const Architecture* architecture = identify(tensors)) return *architecture;
    const std::string prefix = outer_prefix(tensors);
    if (prefix.empty()) break;
    StateDict inner;
    for (auto& [name, tensor] : tensors) {
      if (name.starts_with(prefix)) inner.emplace(name.substr(prefix.size()), std::move(tensor));
    }
    tensors = std::move(inner);
  }
  std::vector<std::string_view> names;
  std::ranges::transform(kArchitectures, std::back_inserter(names), &Architecture::name);
  fail("it holds only weights, and those of none of {}; {}", fmt::format("{}", fmt::join(names, ", ")),
       kExportAdvice);
}

/// Tensors are views, so a small file could name the same bytes without end.
void check_expansion(const StateDict& tensors, std::size_t file_size) {
  constexpr std::size_t kMaxElementsPerByte = 4;
  std::size_t elements = 0;
  for (const auto& [name, tensor] : tensors) elements += element_count(tensor.shape());
  if (elements > kMaxElementsPerByte * file_size)
    fail("its tensors have {} elements in only {} bytes", elements, file_size);
}

/// A tensor that is left over belongs to a layer that the graph lacks, so the picture would be wrong.
void check_all_used(const ModuleTree& tree) {
  for (const auto& entry : tree.tensors) {
    const std::string& name = entry.first;
    const bool is_from_profiler = name.ends_with("total_ops") || name.ends_with("total_params");
    const bool is_other_dictionary = name.find(weights::kNesting) != std::string::npos;
    if (!is_scalar(entry) && !is_from_profiler && !is_other_dictionary && !tree.used.contains(name))
      fail("it also has the tensor {:?}", name);
  }
}

Graph build(const Architecture& architecture, const StateDict& tensors) try {
  constexpr std::int64_t kAny = TensorInfo::kAnySize;
  ModuleTree tree{tensors};
  tree.metadata = {{"impasto.range", "0..1"}, {"impasto.out_range", "0..1"}};
  const Value result = architecture.build(Module(tree));
  check_all_used(tree);
  tree.graph.output(tree.graph.alias(result, "output"), Shape{kAny, result.channels(), kAny, kAny});
  Graph graph = std::move(tree.graph).graph();
  graph.producer = fmt::format("{} weights", architecture.name);
  graph.metadata = std::move(tree.metadata);
  return graph;
} catch (const Error& error) {
  fail("it resembles {}, but {}; {}", architecture.name, error.what(), kExportAdvice);
}

}  // namespace
}  // namespace architectures

bool looks_like_weights(std::string_view start) {
  return weights::looks_like_safetensors(start) || weights::looks_like_pytorch(start);
}

Graph graph_from_weights(std::string_view file) {
  weights::StateDict tensors =
      weights::looks_like_safetensors(file) ? weights::parse_safetensors(file) : weights::parse_pytorch(file);
  const auto& architecture = architectures::unwrap(tensors);
  architectures::check_expansion(tensors, file.size());
  return architectures::build(architecture, tensors);
}

}  // namespace impasto
