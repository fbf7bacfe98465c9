// Reads LUTs in the .cube format: keywords, and then one colour on each line. Adobe's form has a 1D or a 3D
// table. DaVinci Resolve's may have both, the 1D one first, and states their domains with keywords of its
// own.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "formats/lut.h"
#include "impasto/textures.h"
#include "platform/files.h"

namespace impasto {
namespace {

constexpr int kMaxCubeSize = 256;
constexpr int kMaxCurveSize = 65536;

class CubeReader {
 public:
  void read_line(std::string_view line) {
    line = trimmed(line.substr(0, line.find('#')));
    if (line.empty()) return;
    const std::optional<std::vector<double>> colour = split_numbers(line, " ");
    if (!colour) return read_keyword(line);
    if (colour->size() != 3) fail("a colour has 3 numbers, not {}", colour->size());
    entries_.insert(entries_.end(), colour->begin(), colour->end());
  }

  Tensor finish() {
    auto& [curves, cube] = lut_;
    if (curves.size == 0 && cube.size == 0) fail("it has no LUT_3D_SIZE or LUT_1D_SIZE");
    const std::int64_t count = curves.size + cube.size * cube.size * cube.size;
    if (std::ssize(entries_) != 3 * count)
      fail("it has {} colours, but its size takes {}", entries_.size() / 3, count);
    if (!std::ranges::all_of(entries_, [](float entry) { return std::isfinite(entry); }))
      fail("a colour is too large for float32");
    curves.entries.assign(entries_.begin(), entries_.begin() + 3 * curves.size);
    cube.entries.assign(entries_.begin() + 3 * curves.size, entries_.end());

    Lut::Table& first = curves.size > 0 ? curves : cube;
    first.domain_min = domain_min_.value_or(first.domain_min);
    first.domain_max = domain_max_.value_or(first.domain_max);
    const auto is_range = [](float low, float high) { return low < high && std::isnormal(high - low); };
    for (const Lut::Table* table : {&curves, &cube}) {
      if (!std::ranges::equal(table->domain_min, table->domain_max, is_range))
        fail("its domain's minimum is not below its maximum");
    }
    return lut_.packed();
  }

 private:
  using Numbers = std::vector<double>;
  using Triple = std::array<float, 3>;

  static std::int64_t size_in(const Numbers& numbers, int max_size) {
    if (numbers.size() != 1 || numbers[0] < 2 || numbers[0] > max_size ||
        numbers[0] != std::floor(numbers[0]))
      fail("its size is not a whole number from 2 to {}", max_size);
    return static_cast<std::int64_t>(numbers[0]);
  }

  static Triple bound_in(const Numbers& numbers) {
    if (numbers.size() != 3) fail("DOMAIN_MIN and DOMAIN_MAX take 3 numbers");
    return {static_cast<float>(numbers[0]), static_cast<float>(numbers[1]), static_cast<float>(numbers[2])};
  }

  static void set_range(Lut::Table& table, const Numbers& numbers) {
    if (numbers.size() != 2) fail("an input range has 2 numbers");
    table.domain_min.fill(static_cast<float>(numbers[0]));
    table.domain_max.fill(static_cast<float>(numbers[1]));
  }

  void read_keyword(std::string_view line) {
    const std::size_t end = std::min(line.find_first_of(" \t"), line.size());
    const std::string keyword = lower_case(line.substr(0, end));
    const Numbers numbers = split_numbers(line.substr(end), " ").value_or(Numbers());
    if (keyword == "lut_1d_size") {
      lut_.curves.size = size_in(numbers, kMaxCurveSize);
    } else if (keyword == "lut_3d_size") {
      lut_.cube.size = size_in(numbers, kMaxCubeSize);
    } else if (keyword == "lut_1d_input_range") {
      set_range(lut_.curves, numbers);
    } else if (keyword == "lut_3d_input_range") {
      set_range(lut_.cube, numbers);
    } else if (keyword == "domain_min") {
      domain_min_ = bound_in(numbers);
    } else if (keyword == "domain_max") {
      domain_max_ = bound_in(numbers);
    } else if (!entries_.empty()) {
      fail("{:?} is not a colour", line.substr(0, 40));
    }
  }

  Lut lut_;
  // Adobe's keywords give the domain of the table that comes first.
  std::optional<Triple> domain_min_;
  std::optional<Triple> domain_max_;
  std::vector<float> entries_;
};

}  // namespace

Tensor read_lut(const std::filesystem::path& file) {
  constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 30;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  InputFile input(file);
  try {
    if (input.size() > kMaxBytes) fail("it is larger than 1 GB");
    std::string content(input.size(), '\0');
    input.read(0, std::as_writable_bytes(std::span(content)));
    std::string_view rest = content;
    if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
    CubeReader reader;
    while (!rest.empty()) {
      const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size() - 1) + 1;
      reader.read_line(rest.substr(0, end));
      rest.remove_prefix(end);
    }
    return reader.finish();
  } catch (const Error& error) {
    fail("cannot read {} as a .cube LUT: {}", utf8(file), error.what());
  }
}

}  // namespace impasto
