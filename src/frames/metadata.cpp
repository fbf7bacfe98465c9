#include "frames/metadata.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "formats/model_file.h"
#include "frames/signature/signature.h"
#include "platform/files.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

/// The latest metadata version. Version 2 adds "lab", "channel.N" and "stacked_frames", which a version 1
/// reader would ignore and so produce a wrong image. A model with none of these keys is written as version 1.
constexpr int kVersion = 2;

const std::vector<std::string_view> kFittings{"auto", "tile", "resize"};

constexpr std::string_view kRangeKey = "Image.NominalPixelRange";
constexpr std::string_view kFormatKey = "Image.BitmapPixelFormat";
constexpr std::string_view kGammaKey = "Image.ColorSpaceGamma";

struct NominalRange {
  std::string_view name;
  ValueRange range;
};

constexpr std::array<NominalRange, 4> kNominalRanges{{{"NominalRange_0_255", {0, 255}},
                                                      {"Normalized_0_1", {0, 1}},
                                                      {"Normalized_1_1", {-1, 1}},
                                                      {"NominalRange_16_235", {16, 235}}}};

/// Parses metadata values. Keys are case-insensitive, and so are the values that are keywords.
class MetadataReader {
 public:
  explicit MetadataReader(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) entries_[lower_case(key)] = value;
  }

  std::optional<std::string> text(std::string_view key) const {
    const auto found = entries_.find(lower_case(key));
    return found == entries_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Returns the index of the value in `words`, or nothing if the key is absent.
  std::optional<std::size_t> choice(std::string_view key, const std::vector<std::string_view>& words) const {
    const std::optional<std::string> value = text(key);
    if (!value) return std::nullopt;
    const auto found = std::ranges::find(words, lower_case(trimmed(*value)), lower_case);
    if (found == words.end()) fail_for_value(key, fmt::format("one of {}", fmt::join(words, ", ")));
    return found - words.begin();
  }

  std::optional<bool> flag(std::string_view key, std::string_view no = "false",
                           std::string_view yes = "true") const {
    const std::optional<std::size_t> index = choice(key, {no, yes});
    return index ? std::optional(*index == 1) : std::nullopt;
  }

  std::vector<double> numbers(std::string_view key, std::string_view separator = ",") const {
    const std::optional<std::string> value = text(key);
    const std::optional<std::vector<double>> list =
        value ? split_numbers(*value, separator) : std::vector<double>();
    if (!list) fail_for_value(key, fmt::format("numbers with '{}' between them", separator));
    return *list;
  }

  std::optional<ValueRange> range(std::string_view key) const {
    const std::vector<double> ends = numbers(key, "..");
    if (ends.empty()) return std::nullopt;
    if (ends.size() != 2) fail_for_value(key, "a range such as 0..1");
    return ValueRange{ends[0], ends[1]};
  }

  std::optional<double> number(std::string_view key) const {
    const std::vector<double> list = numbers(key);
    if (list.size() > 1) fail_for_value(key, "one number");
    return list.empty() ? std::nullopt : std::optional(list[0]);
  }

  std::optional<Size> size(std::string_view key) const {
    const std::vector<double> sides = numbers(key, "x");
    if (sides.empty()) return std::nullopt;
    if (sides.size() != 2 || std::ranges::min(sides) < 1 || std::ranges::max(sides) > 1e6)
      fail_for_value(key, "a size such as 256x256");
    return Size{std::llround(sides[0]), std::llround(sides[1])};
  }

 private:
  [[noreturn]] void fail_for_value(std::string_view key, const std::string& expected) const {
    fail("the model's metadata has {} = {:?}, which is not {}", key, text(key)->substr(0, 80), expected);
  }

  Metadata entries_;
};

void read_impasto_keys(const MetadataReader& reader, FrameOptions& options) {
  const std::vector<double> version = reader.numbers("impasto.version");
  if (!version.empty() && version[0] > kVersion)
    fail("the model's picture options are of version {}, and this Impasto reads {}; use a newer one",
         version[0], kVersion);
  if (!options.range) options.range = reader.range("impasto.range");
  if (!options.out_range) options.out_range = reader.range("impasto.out_range");
  if (options.mean.empty()) options.mean = reader.numbers("impasto.mean");
  if (options.deviation.empty()) options.deviation = reader.numbers("impasto.std");
  if (!options.bgr) options.bgr = reader.flag("impasto.bgr");
  if (!options.linear) options.linear = reader.flag("impasto.linear");
  if (options.output.empty()) options.output = reader.text("impasto.output").value_or("");
  if (!options.lab) options.lab = reader.flag("impasto.lab");
  if (const auto index = options.fit ? std::nullopt : reader.choice("impasto.fit", kFittings))
    options.fit = static_cast<Fitting>(*index);
  if (options.channels.empty() && !options.stacked_frames) {
    options.stacked_frames = reader.flag("impasto.stacked_frames").value_or(false);
    for (std::int64_t channel = 2; channel <= kMaxInputChannels; ++channel) {
      const std::vector<double> numbers = reader.numbers(fmt::format("impasto.channel.{}", channel));
      if (!numbers.empty())
        options.channels[channel] = Tensor::floats({std::ssize(numbers)}, {numbers.begin(), numbers.end()});
    }
  }
  TrainedEdges& edges = options.edges;
  if (!edges.threshold) edges.threshold = reader.number("impasto.edge_threshold");
  if (!edges.intensity) edges.intensity = reader.number("impasto.edge_intensity");
  if (!edges.size) edges.size = reader.size("impasto.seen_size");
}

void read_onnx_keys(const MetadataReader& reader, FrameOptions& options) {
  std::vector<std::string_view> names;
  std::ranges::transform(kNominalRanges, std::back_inserter(names), &NominalRange::name);
  if (const auto index = options.range ? std::nullopt : reader.choice(kRangeKey, names))
    options.range = kNominalRanges[*index].range;
  if (const auto index =
          options.bgr ? std::nullopt : reader.choice(kFormatKey, {"Bgr8", "Bgra8", "Gray8", "Rgb8", "Rgba8"}))
    options.bgr = *index < 2;
  if (!options.linear) options.linear = reader.flag(kGammaKey, "SRGB", "Linear");
}

void write_impasto_keys(const FrameOptions& options, Metadata& metadata) {
  const auto write_range = [&](const char* key, const std::optional<ValueRange>& range) {
    if (range) metadata[key] = fmt::format("{}..{}", range->low, range->high);
  };
  const auto write_numbers = [&](const char* key, const std::vector<double>& numbers) {
    if (!numbers.empty()) metadata[key] = fmt::format("{}", fmt::join(numbers, ","));
  };
  const bool needs_version_2 =
      options.lab.value_or(false) || !options.channels.empty() || options.stacked_frames;
  metadata["impasto.version"] = needs_version_2 ? "2" : "1";
  write_range("impasto.range", options.range);
  write_range("impasto.out_range", options.out_range);
  write_numbers("impasto.mean", options.mean);
  write_numbers("impasto.std", options.deviation);
  if (options.bgr) metadata["impasto.bgr"] = fmt::to_string(*options.bgr);
  if (options.linear) metadata["impasto.linear"] = fmt::to_string(*options.linear);
  if (!options.output.empty()) metadata["impasto.output"] = options.output;
  if (options.lab) metadata["impasto.lab"] = fmt::to_string(*options.lab);
  if (options.fit) metadata["impasto.fit"] = kFittings[static_cast<std::size_t>(*options.fit)];
  if (options.stacked_frames) metadata["impasto.stacked_frames"] = "true";
  for (const auto& [channel, value] : options.channels) {
    if (value.shape().size() > 1) fail("metadata can hold numbers for channel {}, but no picture", channel);
    const Tensor numbers = value.converted(DataType::Float32);
    metadata[fmt::format("impasto.channel.{}", channel)] =
        fmt::format("{}", fmt::join(numbers.values<float>(), ","));
  }
  const auto& [threshold, intensity, size] = options.edges;
  if (threshold) metadata["impasto.edge_threshold"] = fmt::to_string(*threshold);
  if (intensity) metadata["impasto.edge_intensity"] = fmt::to_string(*intensity);
  if (size) metadata["impasto.seen_size"] = fmt::format("{}x{}", size->width, size->height);
}

/// Writes ONNX's standard keys for other programs, as far as those keys can express the options.
void write_onnx_keys(const FrameOptions& options, const ImagePort& input, Metadata& metadata) {
  const bool is_bgr = options.bgr.value_or(false);
  metadata[std::string(kFormatKey)] =
      input.channels == 1 ? "Gray8"
                          : fmt::format("{}{}8", is_bgr ? "Bgr" : "Rgb", input.channels == 4 ? "a" : "");
  metadata[std::string(kGammaKey)] = options.linear.value_or(false) ? "Linear" : "SRGB";
  if (!options.range || !options.mean.empty() || !options.deviation.empty()) return;
  for (const auto& [name, range] : kNominalRanges) {
    if (range.low == options.range->low && range.high == options.range->high)
      metadata[std::string(kRangeKey)] = name;
  }
}

/// Returns the model's metadata with the options stored in it. Throws if they are invalid for the model.
Metadata metadata_for(const Model& model, const FrameOptions& given) {
  const FrameOptions options = with_metadata(given, model.info());
  const ModelSignature signature = infer_signature(model, options);
  Metadata metadata = model.info().metadata;
  std::erase_if(metadata, [](const auto& entry) {
    const std::string key = lower_case(entry.first);
    return key.starts_with("impasto.") ||
           std::ranges::count(std::array{kRangeKey, kFormatKey, kGammaKey}, key, lower_case) > 0;
  });
  write_impasto_keys(options, metadata);
  write_onnx_keys(options, signature.input, metadata);
  return metadata;
}

void save(const std::string& onnx, const std::filesystem::path& file) {
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(onnx)));
  output.commit();
}

}  // namespace

FrameOptions with_metadata(FrameOptions options, const ModelInfo& model) {
  const MetadataReader reader(model.metadata);
  read_impasto_keys(reader, options);
  read_onnx_keys(reader, options);
  return options;
}

Model with_options(const Model& model, const FrameOptions& options) {
  Graph graph = Internals::state(model).graph;
  graph.metadata = metadata_for(model, options);
  return Internals::make_model(std::move(graph));
}

void convert_model(const std::filesystem::path& from, const std::filesystem::path& to,
                   const FrameOptions& options) {
  save(as_onnx(from, metadata_for(Model::load(from), options)), to);
}

void convert_model(std::span<const std::byte> bytes, const std::filesystem::path& to,
                   const FrameOptions& options) {
  save(as_onnx(bytes, metadata_for(Model::from_bytes(bytes), options)), to);
}

}  // namespace impasto
