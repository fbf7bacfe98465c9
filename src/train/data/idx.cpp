#include "train/data/idx.h"

#include <zlib.h>

#include <array>
#include <cstring>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"

namespace impasto::train {
namespace {

#ifdef _WIN32
gzFile open_gzip(const wchar_t* path) { return gzopen_w(path, "rb"); }
#else
gzFile open_gzip(const char* path) { return gzopen(path, "rb"); }
#endif

constexpr std::int64_t kMaxBytes = std::int64_t{1} << 33;

void read_exactly(gzFile file, std::span<std::uint8_t> bytes) {
  if (gzfread(bytes.data(), 1, bytes.size(), file) != bytes.size()) fail("it is cut off or damaged");
}

Shape read_shape(gzFile file) {
  constexpr std::uint8_t kUnsignedByteType = 8;
  std::array<std::uint8_t, 4> word{};
  read_exactly(file, word);
  if (word[0] != 0 || word[1] != 0 || word[3] < 1 || word[3] > 4) fail("it is no IDX file");
  if (word[2] != kUnsignedByteType) fail("its elements are not unsigned bytes");
  Shape shape(word[3]);
  for (std::int64_t& extent : shape) {
    read_exactly(file, word);
    for (const std::uint8_t digit : word) extent = extent << 8 | digit;
  }
  if (element_count(shape) == 0) fail("it is empty");
  if (element_count(shape) > kMaxBytes)
    fail("it claims the shape {}; the limit is {} GB", to_string(shape), kMaxBytes >> 30);
  return shape;
}

}  // namespace

Tensor read_idx(const std::filesystem::path& file) try {
  constexpr std::size_t kChunkBytes = 1 << 24;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(open_gzip(file.c_str()), gzclose);
  if (!input) fail("{}", std::strerror(errno));
  const Shape shape = read_shape(input.get());
  const auto bytes = std::make_shared<std::vector<std::uint8_t>>();
  for (std::size_t left = element_count(shape); left > 0;) {
    const std::size_t chunk = std::min(left, kChunkBytes);
    bytes->resize(bytes->size() + chunk);
    read_exactly(input.get(), std::span(*bytes).last(chunk));
    left -= chunk;
  }
  int status = Z_OK;
  const bool has_more = gzgetc(input.get()) >= 0;  // zlib verifies the CRC when it reaches the end.
  gzerror(input.get(), &status);
  if (has_more || status != Z_OK) fail("it is damaged, or longer than its header says");
  return {DataType::UInt8, shape, {bytes, bytes->data()}};
} catch (const Error& error) {
  fail("cannot read {}: {}", utf8(file), error.what());
}

}  // namespace impasto::train
