#include "train/data/idx.h"

#include <zlib.h>

#include <array>
#include <cstring>

#include "base/fail.h"
#include "base/shape.h"

namespace impasto::train {
namespace {

constexpr std::int64_t kMaxBytes = std::int64_t{1} << 33;

void take(gzFile file, std::span<std::uint8_t> bytes) {
  if (gzfread(bytes.data(), 1, bytes.size(), file) != bytes.size()) fail("it is cut off or damaged");
}

Shape read_shape(gzFile file) {
  constexpr std::uint8_t kBytes = 8;
  std::array<std::uint8_t, 4> word{};
  take(file, word);
  if (word[0] != 0 || word[1] != 0 || word[3] < 1 || word[3] > 4) fail("it is no IDX file");
  if (word[2] != kBytes) fail("its elements are not unsigned bytes");
  Shape shape(word[3]);
  for (std::int64_t& extent : shape) {
    take(file, word);
    for (const std::uint8_t digit : word) extent = extent << 8 | digit;
  }
  if (element_count(shape) == 0) fail("it is empty");
  if (element_count(shape) > kMaxBytes)
    fail("it claims the shape {}; the limit is {} GB", to_string(shape), kMaxBytes >> 30);
  return shape;
}

}  // namespace

Tensor read_idx(const std::filesystem::path& file) try {
  constexpr std::size_t kPiece = 1 << 24;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(gzopen(file.c_str(), "rb"), gzclose);
  if (!input) fail("{}", std::strerror(errno));
  const Shape shape = read_shape(input.get());
  const auto bytes = std::make_shared<std::vector<std::uint8_t>>();
  for (std::size_t left = element_count(shape); left > 0;) {
    const std::size_t piece = std::min(left, kPiece);
    bytes->resize(bytes->size() + piece);
    take(input.get(), std::span(*bytes).last(piece));
    left -= piece;
  }
  int status = Z_OK;
  const bool goes_on = gzgetc(input.get()) >= 0;  // Reaching the end checks the sum.
  gzerror(input.get(), &status);
  if (goes_on || status != Z_OK) fail("it is damaged, or longer than its header says");
  return {DataType::UInt8, shape, {bytes, bytes->data()}};
} catch (const Error& error) {
  fail("cannot read {}: {}", file.string(), error.what());
}

}  // namespace impasto::train
