// 3D LUTs in Adobe's .cube format: keywords, and then one colour on each line, with red changing fastest.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "impasto/textures.h"

namespace impasto {
namespace {

constexpr int kLongestSide = 256;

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

  Tensor finish() const {
    if (side_ == 0) fail("it has no LUT_3D_SIZE");
    if (std::ssize(entries_) != side_ * side_ * side_ * 3)
      fail("it has {} colours, but its size of {} takes {}", entries_.size() / 3, side_,
           side_ * side_ * side_);
    return Tensor::floats({side_, side_, side_, 3}, entries_);
  }

 private:
  void read_keyword(std::string_view line) {
    using Numbers = std::vector<double>;
    const std::size_t end = std::min(line.find_first_of(" \t"), line.size());
    const std::string keyword = lower_case(line.substr(0, end));
    const Numbers numbers = split_numbers(line.substr(end), " ").value_or(Numbers());
    if (keyword == "lut_1d_size") fail("it is a 1D LUT, and only 3D ones are read");
    if ((keyword == "domain_min" && numbers != Numbers(3, 0)) ||
        (keyword == "domain_max" && numbers != Numbers(3, 1)) ||
        (keyword == "lut_3d_input_range" && numbers != Numbers{0, 1}))
      fail("its inputs are not from 0 to 1");
    if (keyword == "lut_3d_size") {
      if (numbers.size() != 1 || numbers[0] < 2 || numbers[0] > kLongestSide ||
          numbers[0] != std::floor(numbers[0]))
        fail("its size is not a whole number from 2 to {}", kLongestSide);
      side_ = static_cast<std::int64_t>(numbers[0]);
    } else if (!entries_.empty()) {
      fail("{:?} is not a colour", line.substr(0, 40));
    }
  }

  std::int64_t side_ = 0;
  std::vector<float> entries_;
};

}  // namespace

Tensor read_lut(const std::filesystem::path& file) {
  constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 30;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  InputFile input(file);
  try {
    if (input.size() > kMostBytes) fail("it is larger than 1 GB");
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
    fail("cannot read {} as a .cube LUT: {}", file.string(), error.what());
  }
}

}  // namespace impasto
