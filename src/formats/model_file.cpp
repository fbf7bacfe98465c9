#include "formats/model_file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "formats/architectures/from_weights.h"
#include "formats/checkpoint.h"
#include "formats/onnx.h"
#include "formats/onnx_writer.h"
#include "formats/pict.h"
#include "formats/raw_elements.h"
#include "platform/files.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

using Parser = Graph (*)(Bytes bytes);

Graph parse_weights(Bytes bytes) { return graph_from_weights(as_text(bytes)); }

template <Parser kParse, std::uint64_t kMaxBytes>
Graph read_whole(const fs::path& file) try {
  InputFile input(file);
  if (input.size() > kMaxBytes) fail("a file of its format has at most {} bytes", kMaxBytes);
  Tensor bytes(DataType::UInt8, {static_cast<std::int64_t>(input.size())});
  input.read(0, bytes.bytes());
  return kParse(bytes.bytes());
} catch (const Error& error) {
  fail("cannot load {}: {}", utf8(file), error.what());
}

template <Parser kParse>
Graph parse_whole(Bytes bytes, const fs::path& /*folder*/) try {
  return kParse(bytes);
} catch (const Error& error) {
  fail("cannot load the model: {}", error.what());
}

constexpr std::uint64_t kMaxPictBytes = 500'000'000;  // Each byte becomes a float.
constexpr std::uint64_t kMaxWeightsBytes = 2'000'000'000;

/// One file format for models. Errors from `read` name the file.
struct ModelFormat {
  /// Detects the format from the first `kSignatureBytes` of a file.
  bool (*recognises)(Bytes start);
  Graph (*read)(const fs::path& file);
  Graph (*parse)(Bytes bytes, const fs::path& folder);
};

constexpr std::size_t kSignatureBytes = 16;
static_assert(kSignatureBytes >= kPictStartBytes);

/// ONNX has no signature, so it comes last and matches any file.
constexpr ModelFormat kModelFormats[] = {
    {looks_like_pict, read_whole<parse_pict, kMaxPictBytes>, parse_whole<parse_pict>},
    {looks_like_checkpoint, read_whole<parse_checkpoint, kMaxWeightsBytes>, parse_whole<parse_checkpoint>},
    {[](Bytes start) { return looks_like_weights(as_text(start)); },
     read_whole<parse_weights, kMaxWeightsBytes>, parse_whole<parse_weights>},
    {[](Bytes /*start*/) { return true; }, read_onnx, parse_onnx},
};

const ModelFormat& format_of(Bytes bytes) {
  return *std::ranges::find_if(kModelFormats,
                               [&](const ModelFormat& format) { return format.recognises(bytes); });
}

const ModelFormat& format_of(const fs::path& file) {
  InputFile input(file);
  std::vector<std::byte> start(std::min<std::uint64_t>(input.size(), kSignatureBytes));
  input.read(0, start);
  return format_of(start);
}

bool is_onnx(const ModelFormat& format) { return format.read == read_onnx; }

std::string written(Graph graph, const Metadata& metadata) {
  graph.metadata = metadata;
  return write_onnx(graph);
}

}  // namespace

Graph read_model(const fs::path& file) { return format_of(file).read(file); }

Graph parse_model(Bytes bytes, const fs::path& folder) { return format_of(bytes).parse(bytes, folder); }

std::string as_onnx(const fs::path& file, const Metadata& metadata) {
  const ModelFormat& format = format_of(file);
  return is_onnx(format) ? rewrite_onnx(file, metadata) : written(format.read(file), metadata);
}

std::string as_onnx(Bytes bytes, const Metadata& metadata) {
  const ModelFormat& format = format_of(bytes);
  return is_onnx(format) ? rewrite_onnx(bytes, metadata) : written(format.parse(bytes, {}), metadata);
}

}  // namespace impasto
