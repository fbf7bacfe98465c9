#include "formats/model_file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "formats/onnx.h"
#include "formats/onnx_writer.h"
#include "formats/pict.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

bool is_pict(const fs::path& file) {
  InputFile input(file);
  std::vector<std::byte> start(std::min<std::uint64_t>(input.size(), kPictStartBytes));
  input.read(0, start);
  return looks_like_pict(start);
}

Graph read_pict(const fs::path& file) try {
  constexpr std::uint64_t kMostBytes = 500'000'000;  // Each becomes a float.
  InputFile input(file);
  if (input.size() > kMostBytes) fail("a .pict file has at most {} bytes", kMostBytes);
  std::vector<std::byte> bytes(input.size());
  input.read(0, bytes);
  return parse_pict(bytes);
} catch (const Error& error) {
  fail("cannot load {}: {}", file.string(), error.what());
}

std::string written(Graph graph, const Metadata& metadata) {
  graph.metadata = metadata;
  return write_onnx(graph);
}

}  // namespace

Graph read_model(const fs::path& file) { return is_pict(file) ? read_pict(file) : read_onnx(file); }

Graph parse_model(std::span<const std::byte> bytes, const fs::path& folder) {
  if (!looks_like_pict(bytes)) return parse_onnx(bytes, folder);
  try {
    return parse_pict(bytes);
  } catch (const Error& error) {
    fail("cannot load the model: {}", error.what());
  }
}

std::string as_onnx(const fs::path& file, const Metadata& metadata) {
  return is_pict(file) ? written(read_pict(file), metadata) : rewrite_onnx(file, metadata);
}

std::string as_onnx(std::span<const std::byte> bytes, const Metadata& metadata) {
  return looks_like_pict(bytes) ? written(parse_pict(bytes), metadata) : rewrite_onnx(bytes, metadata);
}

}  // namespace impasto
