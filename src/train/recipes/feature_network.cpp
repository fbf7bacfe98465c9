#include "train/recipes/feature_network.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "base/text.h"
#include "frames/signature/ranges.h"
#include "runtime/internals.h"

namespace impasto::train {
namespace {

bool downsamples(const Node& node) {
  if (node.op.starts_with("Global")) return true;
  const auto strides = node.attributes.find("strides");
  const auto* steps = strides == node.attributes.end() ? nullptr : std::get_if<Shape>(&strides->second);
  return steps != nullptr && std::ranges::any_of(*steps, [](std::int64_t step) { return step > 1; });
}

}  // namespace

FeatureNetwork::FeatureNetwork(const std::filesystem::path& file) {
  const Model model = Model::load(file);
  graph_ = Internals::state(model).graph;
  const Shape shape = graph_.inputs.size() == 1 ? graph_.inputs[0].shape : Shape();
  if (shape.size() != 4 || (shape[1] != 3 && shape[3] != 3) || !is_float(graph_.inputs[0].type))
    fail("{} is no feature network, whose one input is an RGB picture of floats", utf8(file));
  is_channels_last_ = shape[1] != 3;
  find_taps();
  if (taps_.empty())
    fail("{} is no feature network, since it has no convolution that keeps a picture", utf8(file));

  const FrameOptions stated = with_metadata({}, model.info());
  encoding_.is_bgr = stated.bgr.value_or(false);
  const bool is_stated = stated.range || !stated.mean.empty() || !stated.deviation.empty();
  encoding_.normalization =
      (is_stated ? Normalization{stated.range.value_or(ValueRange()), stated.mean, stated.deviation}
                 : Normalization::imagenet(3, encoding_.is_bgr))
          .encoding(3);
}

void FeatureNetwork::find_taps() {
  constexpr std::size_t kMaxTaps = 4;
  std::map<std::string, std::size_t>
      convolved;  // The values that follow a convolution, by `Tap::node_count`.
  const auto add_tap = [&](const std::string& name) {
    if (taps_.size() < kMaxTaps && convolved.contains(name) &&
        std::ranges::count(taps_, name, &Tap::name) == 0)
      taps_.push_back({name, convolved[name]});
  };
  for (std::size_t count = 0; const Node& node : graph_.nodes) {
    ++count;
    if (downsamples(node)) add_tap(node.inputs[0]);
    if (node.op.starts_with("Global")) return;
    if (node.op == "Conv" ||
        std::ranges::any_of(node.inputs, [&](const auto& name) { return convolved.contains(name); })) {
      for (const std::string& output : node.outputs) convolved[output] = count;
    }
  }
  // A network that was cut short ends in a feature map.
  if (const TensorInfo& last = graph_.outputs.back(); last.shape.size() == 4 && !is_channels_last_)
    add_tap(last.name);
}

std::vector<GraphValue> FeatureNetwork::apply(ImageBuilder& builder, const ImageValue& images,
                                              std::size_t count) const {
  const std::span taps = std::span(taps_).first(count);
  Graph start = graph_;
  start.nodes.resize(std::ranges::max(taps, {}, &Tap::node_count).node_count);
  start.outputs.clear();
  for (const Tap& tap : taps) start.outputs.push_back({tap.name, start.inputs[0].type});

  GraphValue input = encode(builder, images, encoding_);
  if (is_channels_last_) input = builder.transpose(input, {0, 2, 3, 1});
  const NamedValues outputs =
      builder.append(start, builder.fresh_name("features") + "/",
                     {{start.inputs[0].name, builder.cast(input, start.inputs[0].type)}});
  std::vector<GraphValue> maps;
  for (const Tap& tap : taps) maps.push_back(builder.cast(outputs.at(tap.name), DataType::Float32));
  return maps;
}

}  // namespace impasto::train
