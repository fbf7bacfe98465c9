#include "formats/checkpoint.h"

#include <cstring>

#include "base/fail.h"
#include "formats/onnx.h"
#include "formats/raw_elements.h"

namespace impasto {

void CheckpointPreamble::check() const {
  if (signature != CheckpointPreamble().signature) fail("it is no checkpoint");
  if (version > kLatestVersion)
    fail("it has version {}, and this Impasto reads up to {}", version, kLatestVersion);
}

bool looks_like_checkpoint(std::span<const std::byte> start) {
  const std::array signature = CheckpointPreamble().signature;
  return as_text(start).starts_with({signature.data(), signature.size()});
}

Graph parse_checkpoint(std::span<const std::byte> file) {
  struct {
    CheckpointPreamble preamble;
    std::uint64_t model_bytes = 0;
  } start;
  if (file.size() < sizeof(start)) fail("it is cut off");
  std::memcpy(&start, file.data(), sizeof(start));
  start.preamble.check();
  if (!start.preamble.has_model())
    fail("this checkpoint holds only weights; resume its training, and the next one holds the model too");
  if (start.model_bytes == 0) fail("this checkpoint's model could not be written as ONNX");
  if (start.model_bytes > file.size() - sizeof(start)) fail("it is cut off");
  return parse_onnx(file.subspan(sizeof(start), start.model_bytes), {});
}

}  // namespace impasto
