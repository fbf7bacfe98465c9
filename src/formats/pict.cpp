// A .pict file has three blocks, each after its big-endian length: a JSON list of the tensors' names and
// shapes, a codebook of 256 little-endian floats, and one byte for each weight. The list's first entry may
// also hold the model's metadata, which other readers ignore.
#include "formats/pict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/shape.h"
#include "graph/graph_builder.h"

namespace impasto {
namespace {

constexpr int kLevels = 8;
constexpr int kOpset = 13;
constexpr std::int64_t kSide = 1 << kLevels;
constexpr std::size_t kLengthBytes = 4;

using Bytes = std::span<const std::byte>;
using Codebook = std::array<float, 256>;

struct QuantizedTensor {
  Shape shape;
  Bytes codes;
};

Bytes take_block(Bytes& rest, std::string_view what) {
  if (rest.size() < kLengthBytes) fail("it is cut off before its {}", what);
  std::size_t length = 0;
  for (const std::byte digit : rest.first(kLengthBytes))
    length = length << 8 | static_cast<std::size_t>(digit);
  if (length > rest.size() - kLengthBytes) fail("it is cut off in its {}", what);
  const Bytes block = rest.subspan(kLengthBytes, length);
  rest = rest.subspan(kLengthBytes + length);
  return block;
}

Codebook read_codebook(Bytes block) {
  Codebook book;
  if (block.size() != sizeof(book)) fail("its codebook has {} bytes, not {}", block.size(), sizeof(book));
  std::memcpy(book.data(), block.data(), sizeof(book));
  if (!std::ranges::all_of(book, [](float entry) { return std::isfinite(entry); }))
    fail("its codebook holds NaN or infinity");
  return book;
}

struct Contents {
  std::map<std::string, QuantizedTensor> tensors;
  std::map<std::string, std::string> metadata;
};

Contents list_contents(Bytes list, Bytes codes) try {
  constexpr std::size_t kMaxListBytes = 1 << 20;
  if (list.size() > kMaxListBytes) fail("its list of tensors is longer than {} bytes", kMaxListBytes);
  const auto* text = reinterpret_cast<const char*>(list.data());
  Contents contents;
  auto& [tensors, metadata] = contents;
  for (const nlohmann::json& entry : nlohmann::json::parse(text, text + list.size())) {
    if (entry.contains("metadata")) entry["metadata"].get_to(metadata);
    const auto name = entry.at("name").get<std::string>();
    const auto shape = entry.at("shape").get<Shape>();
    if (shape.size() > 4 || std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 1; }))
      fail("the tensor {:?} has an impossible shape", name);
    const auto count = static_cast<std::size_t>(element_count(shape));
    if (count > codes.size()) fail("it has too few weights for the tensor {:?}", name);
    tensors[name] = {shape, codes.first(count)};
    codes = codes.subspan(count);
  }
  if (!codes.empty()) fail("it has {} more weights than its tensors hold", codes.size());
  return contents;
} catch (const nlohmann::json::exception&) {
  fail("its list of tensors is not JSON with a name and a shape for each");
}

/// Builds the U-Net, and checks the shape of each tensor against the channels that reach it.
class GeneratorBuilder {
 public:
  GeneratorBuilder(std::map<std::string, QuantizedTensor> tensors, const Codebook& book)
      : tensors_(std::move(tensors)), book_(book) {}

  Graph build() && {
    const Shape picture{1, 3, kSide, kSide};
    const Layer input{builder_.input({"input", DataType::Float32, picture}), 3};
    std::vector<Layer> encoded{convolve(input, "encoder_1", false)};
    for (int level = 2; level <= kLevels; ++level) {
      const std::string scope = fmt::format("encoder_{}", level);
      encoded.push_back(normalise(
          convolve(apply("LeakyRelu", encoded.back(), scope, {{"alpha", 0.2F}}), scope, false), scope));
    }
    Layer layer = encoded.back();
    for (int level = kLevels; level >= 1; --level) {
      const std::string scope = fmt::format("decoder_{}", level);
      if (level < kLevels) {
        const Layer& skip = encoded[level - 1];
        layer = apply("Concat", layer, scope, {{"axis", std::int64_t{1}}}, {skip});
        layer.channels += skip.channels;
      }
      layer = convolve(apply("Relu", layer, scope), scope, true);
      if (level > 1) layer = normalise(layer, scope);
    }
    if (layer.channels != 3) fail("its last layer gives {} channels, not 3", layer.channels);
    builder_.output(builder_.node("Tanh", {layer}, {}, "output"), picture);
    Graph graph = std::move(builder_).graph();
    graph.producer = "a .pict file";
    graph.metadata = {{"Image.NominalPixelRange", "Normalized_1_1"}};
    return graph;
  }

 private:
  struct Layer : GraphValue {
    std::int64_t channels = 0;
  };

  Layer apply(const std::string& op, const Layer& input, const std::string& scope,
              GraphBuilder::NodeAttributes attributes = {}, std::vector<GraphValue> others = {}) {
    others.insert(others.begin(), input);
    return {builder_.node(op, others, std::move(attributes), fmt::format("generator/{}/{}", scope, op)),
            input.channels};
  }

  Layer convolve(const Layer& input, const std::string& scope, bool is_transposed) {
    using Numbers = std::vector<std::int64_t>;
    const std::string prefix =
        fmt::format("generator/{}/conv2d{}/", scope, is_transposed ? "_transpose" : "");
    const std::int64_t outputs = std::ssize(find(prefix + "bias").codes);
    const Shape shape =
        is_transposed ? Shape{4, 4, outputs, input.channels} : Shape{4, 4, input.channels, outputs};
    return {
        apply(is_transposed ? "ConvTranspose" : "Conv", input, scope,
              {{"kernel_shape", Numbers{4, 4}}, {"pads", Numbers{1, 1, 1, 1}}, {"strides", Numbers{2, 2}}},
              {kernel(prefix + "kernel", shape), vector(prefix + "bias", outputs)}),
        outputs};
  }

  /// Adds an instance norm: the file's "batch normalization" stores no statistics, and uses those of the
  /// picture.
  Layer normalise(const Layer& input, const std::string& scope) {
    const std::string prefix = fmt::format("generator/{}/batch_normalization/", scope);
    return apply("InstanceNormalization", input, scope, {{"epsilon", 1e-5F}},
                 {vector(prefix + "gamma", input.channels), vector(prefix + "beta", input.channels)});
  }

  const QuantizedTensor& find(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail("it lacks the tensor {:?}", name);
    return found->second;
  }

  Bytes codes_of(const std::string& name, const Shape& shape) const {
    const QuantizedTensor& coded = find(name);
    if (coded.shape != shape)
      fail("the tensor {:?} has the shape {}, not {}", name, to_string(coded.shape), to_string(shape));
    return coded.codes;
  }

  float decoded(std::byte code) const { return book_[static_cast<std::size_t>(code)]; }

  GraphValue vector(const std::string& name, std::int64_t count) {
    const Bytes codes = codes_of(name, {count});
    Tensor tensor(DataType::Float32, {count});
    std::ranges::transform(codes, tensor.values<float>().begin(),
                           [&](std::byte code) { return decoded(code); });
    return builder_.constant(tensor, name);
  }

  /// Decodes weights and transposes them from [row, column, a, b] to [b, a, row, column], in strips of `b`
  /// that use whole cache lines.
  GraphValue kernel(const std::string& name, const Shape& shape) {
    constexpr std::int64_t kTaps = 16;
    constexpr std::int64_t kStrip = 32;
    const Bytes codes = codes_of(name, shape);
    const std::int64_t as = shape[2];
    const std::int64_t bs = shape[3];
    Tensor tensor(DataType::Float32, {bs, as, 4, 4});
    const std::span weights = tensor.values<float>();
    for (std::int64_t first = 0; first < bs; first += kStrip) {
      for (std::int64_t a = 0; a < as; ++a) {
        std::array<std::array<std::byte, kStrip>, kTaps> strip{};
        const std::int64_t count = std::min(kStrip, bs - first);
        for (std::int64_t tap = 0; tap < kTaps; ++tap)
          std::copy_n(&codes[(tap * as + a) * bs + first], count, strip[tap].begin());
        for (std::int64_t b = 0; b < count; ++b) {
          for (std::int64_t tap = 0; tap < kTaps; ++tap)
            weights[((first + b) * as + a) * kTaps + tap] = decoded(strip[tap][b]);
        }
      }
    }
    return builder_.constant(tensor, name);
  }

  std::map<std::string, QuantizedTensor> tensors_;
  Codebook book_;
  GraphBuilder builder_{kOpset};
};

}  // namespace

bool looks_like_pict(Bytes start) {
  return start.size() >= kPictStartBytes && start[0] == std::byte{0} && start[kLengthBytes] == std::byte{'['};
}

Graph parse_pict(Bytes file) {
  const Bytes list = take_block(file, "list of tensors");
  const Codebook book = read_codebook(take_block(file, "codebook"));
  auto [tensors, metadata] = list_contents(list, take_block(file, "weights"));
  Graph graph = GeneratorBuilder(std::move(tensors), book).build();
  graph.metadata.merge(metadata);
  return graph;
}

Graph blank_generator(std::int64_t width) {
  const auto channels = [&](int level) { return level == 0 ? 3 : width << std::min(level - 1, 3); };
  const std::vector<std::byte> zeros(element_count({4, 4, 2 * channels(kLevels), channels(kLevels)}) +
                                     16 * 3 * 2 * width);
  std::map<std::string, QuantizedTensor> tensors;
  const auto add_layer = [&](const std::string& scope, const std::string& op, const Shape& kernel,
                             std::int64_t outputs) {
    tensors[fmt::format("generator/{}/{}/kernel", scope, op)] = {kernel,
                                                                 Bytes(zeros).first(element_count(kernel))};
    for (const std::string& name :
         {op + "/bias", std::string("batch_normalization/gamma"), std::string("batch_normalization/beta")})
      tensors[fmt::format("generator/{}/{}", scope, name)] = {{outputs}, Bytes(zeros).first(outputs)};
  };
  for (int level = 1; level <= kLevels; ++level) {
    const std::int64_t outer = channels(level - 1);
    const std::int64_t inner = channels(level);
    add_layer(fmt::format("encoder_{}", level), "conv2d", {4, 4, outer, inner}, inner);
    add_layer(fmt::format("decoder_{}", level), "conv2d_transpose",
              {4, 4, outer, level < kLevels ? 2 * inner : inner}, outer);
  }
  return GeneratorBuilder(std::move(tensors), {}).build();
}

}  // namespace impasto
