// Reads and writes NumPy's .npy files.

#include "impasto/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/raw_elements.h"
#include "platform/files.h"

namespace impasto {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kHeaderAlignment = 64;
constexpr std::size_t kMaxHeaderBytes = 1 << 16;

/// Returns NumPy's type code without the byte order, such as "f4".
std::string code_of(DataType type) {
  const char kind = type == DataType::Bool ? 'b' : is_float(type) ? 'f' : is_unsigned(type) ? 'u' : 'i';
  return kind + std::to_string(size_of(type));
}

/// A parsed header, which the file holds as a Python literal: `{'descr': '<f4', 'fortran_order': False,
/// 'shape': (2, 3), }`.
struct Header {
  DataType type = DataType::Float32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Returns the text after `key` and its colon.
std::string_view value_of(std::string_view text, std::string_view key) {
  const std::size_t start = text.find_first_not_of(": ", text.find(':', text.find(key)));
  if (start == std::string_view::npos) fail("its header has no {}", key);
  return text.substr(start);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("its shape is malformed");
  Shape shape;
  for (text.remove_prefix(1);;) {
    // Python 2 wrote an L after long integers.
    text.remove_prefix(std::min(text.find_first_not_of(", L"), text.size()));
    if (text.starts_with(')')) return shape;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{}) fail("its shape is malformed");
    text.remove_prefix(end - text.data());
  }
}

Header parse_header(std::string_view text) {
  std::string_view description = value_of(text, "descr");
  if (description.starts_with('[')) fail("it holds records; save a plain array of numbers");
  description = description.substr(1, description.find(description[0], 1) - 1);
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto type = find_type([&](DataType candidate) { return code_of(candidate) == code; });
  if (!type) fail("its element type {:?} is not supported; save booleans, integers or floats", description);
  return {*type, description.starts_with('>'), value_of(text, "fortran_order").starts_with("True"),
          parse_shape(value_of(text, "shape"))};
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const Strides strides = dense_strides(shape);
  const std::size_t size = size_of(stored.type());
  Tensor result(stored.type(), shape);
  for (std::int64_t from = 0; from < stored.count(); ++from) {
    std::int64_t to = 0;
    std::int64_t rest = from;
    for (std::size_t axis = 0; axis < shape.size(); rest /= shape[axis++])
      to += rest % shape[axis] * strides[axis];
    std::copy_n(&stored.bytes()[from * size], size, &result.bytes()[to * size]);
  }
  return result;
}

class NpyReader {
 public:
  explicit NpyReader(InputFile& file) : file_(file) {}

  Tensor read() {
    const Header header = read_header();
    const std::size_t size = size_of(header.type);
    require(element_count(header.shape) * size);
    Tensor tensor(header.type, header.shape);
    take(tensor.bytes());
    for (std::int64_t index = 0; header.big_endian && index < tensor.count(); ++index) {
      std::ranges::reverse(tensor.bytes().subspan(index * size, size));
    }
    normalize_booleans(tensor);
    return header.fortran_order ? from_fortran_order(tensor) : tensor;
  }

 private:
  Header read_header() {
    const std::string start = take_text(std::min<std::uint64_t>(file_.size(), kMagic.size()));
    if (start.starts_with("PK")) fail("it is an .npz archive; save the array with numpy.save");
    if (start != kMagic) fail("it is not a .npy file");
    const int version = static_cast<unsigned char>(take_text(2)[0]);
    if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
    std::uint32_t length = 0;
    take(std::as_writable_bytes(std::span(&length, 1)).first(version == 1 ? 2 : 4));
    if (length > kMaxHeaderBytes) fail("its header is longer than {} bytes", kMaxHeaderBytes);
    return parse_header(take_text(length));
  }

  void require(std::uint64_t bytes) const {
    if (bytes > file_.size() - position_) fail("it is cut off after {} bytes", file_.size());
  }

  void take(std::span<std::byte> to) {
    require(to.size());
    file_.read(position_, to);
    position_ += to.size();
  }

  std::string take_text(std::size_t length) {
    std::string text(length, '\0');
    take(std::as_writable_bytes(std::span(text)));
    return text;
  }

  InputFile& file_;
  std::uint64_t position_ = 0;
};

}  // namespace

Tensor read_npy(const std::filesystem::path& file) {
  InputFile input(file);
  try {
    return NpyReader(input).read();
  } catch (const Error& error) {
    fail("cannot read {}: {}", utf8(file), error.what());
  }
}

void write_npy(const std::filesystem::path& file, const Tensor& tensor) {
  std::string extents;
  for (const std::int64_t extent : tensor.shape()) extents += std::to_string(extent) + ", ";
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(tensor.type()) == 1 ? '|' : '<', code_of(tensor.type()), extents);
  const std::size_t before_text = kMagic.size() + 4;  // The version and the length have two bytes each.
  text.resize(round_up(before_text + text.size() + 1, kHeaderAlignment) - before_text, ' ');
  text.back() = '\n';
  const std::array<std::uint16_t, 2> version_and_length{1, static_cast<std::uint16_t>(text.size())};

  AtomicFile output(file);
  output.write(std::as_bytes(std::span(kMagic)));
  output.write(std::as_bytes(std::span(version_and_length)));
  output.write(std::as_bytes(std::span(text)));
  output.write(tensor.bytes());
  output.commit();
}

}  // namespace impasto
