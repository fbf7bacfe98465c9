// Decodes and encodes Windows bitmaps. The format has no library of its own.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace {

constexpr std::uint32_t kBmpFileHeaderBytes = 14;
// The size of the second header tells its version.
constexpr std::uint32_t kCoreHeaderBytes = 12;
constexpr std::uint32_t kInfoHeaderBytes = 40;
constexpr std::uint32_t kV5HeaderBytes = 124;
constexpr double kBmpInchesPerMetre = 1 / 0.0254;
// These two colour spaces are four letters, stored backwards.
constexpr std::string_view kEmbeddedProfile = "DEBM";
constexpr std::string_view kSrgbSpace = "BGRs";

enum class BmpCompression : std::uint8_t { None = 0, Rle8 = 1, Rle4 = 2, BitFields = 3, AlphaBitFields = 6 };

class BmpDecoder {
 public:
  explicit BmpDecoder(std::string_view file) : file_(file), header_bytes_(field(14)) {
    if (file.size() < kBmpFileHeaderBytes + header_bytes_ || field(10) > file.size())
      throw Error(kTruncatedMessage);
    const bool is_core = header_bytes_ == kCoreHeaderBytes;
    width_ = is_core ? field(18, 2) : std::int64_t{static_cast<std::int32_t>(field(18))};
    const std::int64_t rows = is_core ? field(20, 2) : std::int64_t{static_cast<std::int32_t>(field(22))};
    height_ = std::abs(rows);
    is_bottom_up_ = rows > 0;
    bits_ = static_cast<int>(field(is_core ? 24 : 28, 2));
    compression_ = static_cast<BmpCompression>(is_core ? 0 : std::min(field(30), 255U));
    check_pixel_count(height_, width_);
  }

  Picture decode() const {
    using enum BmpCompression;
    const bool is_run_length = (compression_ == Rle8 && bits_ == 8) || (compression_ == Rle4 && bits_ == 4);
    const bool has_masks = (compression_ == BitFields || compression_ == AlphaBitFields) && bits_ >= 16;
    if ((compression_ != None && !is_run_length && !has_masks) ||
        std::ranges::count(std::array{1, 2, 4, 8, 16, 24, 32}, bits_) == 0)
      fail("its compression {} at {} bits is not supported", static_cast<int>(compression_), bits_);
    if (!is_run_length && std::ssize(data()) < (height_ - 1) * pitch() + divide_up(width_ * bits_, 8))
      throw Error(kTruncatedMessage);

    Picture picture{bits_ > 8 ? masked_pixels()
                              : with_palette(is_run_length ? run_length_indices() : packed_indices())};
    if (header_bytes_ >= kInfoHeaderBytes && field(38) > 0 && field(42) > 0)
      picture.resolution = {field(38) / kBmpInchesPerMetre, field(42) / kBmpInchesPerMetre};
    if (header_bytes_ >= kV5HeaderBytes && bytes_at(70, 4) == kEmbeddedProfile)
      picture.icc_profile = bytes_of(bytes_at(std::uint64_t{kBmpFileHeaderBytes} + field(126), field(130)));
    return picture;
  }

 private:
  std::string_view bytes_at(std::uint64_t offset, std::uint64_t count) const {
    return file_.substr(std::min<std::uint64_t>(offset, file_.size()), count);
  }
  std::uint32_t field(std::uint64_t offset, std::size_t size = 4) const {
    return ByteCursor{bytes_at(offset, size)}.take_little_endian(size);
  }
  std::string_view data() const { return file_.substr(field(10)); }
  std::int64_t pitch() const { return divide_up(width_ * bits_, 32) * 4; }
  /// Converts between the order of the stored rows and that of the picture's.
  std::int64_t flipped(std::int64_t y) const { return is_bottom_up_ ? height_ - 1 - y : y; }
  const std::uint8_t* row(std::int64_t y) const { return unsigned_data(data()) + flipped(y) * pitch(); }

  /// Returns the index at `x` of indices that are packed from the high bits down.
  std::uint8_t index_at(const std::uint8_t* packed, std::int64_t x) const {
    return packed[x * bits_ / 8] >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1);
  }

  Tensor packed_indices() const {
    Tensor indices(DataType::UInt8, {height_, width_, 1});
    for (std::int64_t y = 0; y < height_; ++y) {
      const std::uint8_t* packed = row(y);
      for (std::int64_t x = 0; x < width_; ++x)
        indices.values<std::uint8_t>()[y * width_ + x] = index_at(packed, x);
    }
    return indices;
  }

  /// A pair of bytes is a count and the indices to repeat. After a count of 0, the second byte ends the row,
  /// ends the picture, announces a jump, or counts literal indices.
  Tensor run_length_indices() const {
    enum Escape : std::uint8_t { EndOfRow, EndOfPicture, Jump };
    Tensor indices(DataType::UInt8, {height_, width_, 1});
    ByteCursor cursor{data()};
    const auto take = [&](std::size_t count) {
      if (cursor.rest.size() < count) throw Error(kTruncatedMessage);
      return unsigned_data(cursor.take(count));
    };
    for (std::int64_t x = 0, y = 0; y < height_;) {
      const auto put = [&](std::uint8_t index) {
        if (x < width_) indices.values<std::uint8_t>()[flipped(y) * width_ + x++] = index;
      };
      const std::uint8_t* code = take(2);
      for (int i = 0; i < code[0]; ++i) put(index_at(&code[1], i % (8 / bits_)));
      if (code[0] > 0) continue;
      if (code[1] == EndOfPicture) break;
      if (code[1] == EndOfRow) {
        x = 0;
        ++y;
      } else if (code[1] == Jump) {
        const std::uint8_t* jump = take(2);
        x += jump[0];
        y += jump[1];
      } else {
        const std::uint8_t* literals = take(divide_up(code[1] * bits_, 16) * 2);
        for (int i = 0; i < code[1]; ++i) put(index_at(literals, i));
      }
    }
    return indices;
  }

  Tensor with_palette(const Tensor& indices) const {
    const bool is_core = header_bytes_ == kCoreHeaderBytes;
    const std::uint32_t used = is_core || field(46) == 0 ? 1U << bits_ : std::min(field(46), 256U);
    std::array<std::uint32_t, 256> palette{};
    for (std::uint32_t i = 0; i < used; ++i)
      palette[i] = field(kBmpFileHeaderBytes + header_bytes_ + i * (is_core ? 3 : 4), 3);
    const bool is_grey =
        std::ranges::all_of(palette, [](std::uint32_t colour) { return colour == colour % 256 * 0x010101; });
    Tensor pixels(DataType::UInt8, {height_, width_, is_grey ? 1 : 3});
    std::uint8_t* to = pixels.values<std::uint8_t>().data();
    for (const std::uint8_t index : indices.values<std::uint8_t>()) {
      for (int shift = is_grey ? 0 : 16; shift >= 0; shift -= 8) *to++ = palette[index] >> shift;
    }
    return pixels;
  }

  Tensor masked_pixels() const {
    std::array<std::uint32_t, 4> masks{0xFF0000, 0xFF00, 0xFF, bits_ == 32 ? 0xFF000000 : 0};
    if (bits_ == 16) masks = {0x7C00, 0x3E0, 0x1F, 0};
    if (compression_ != BmpCompression::None) {
      const bool has_alpha_mask = header_bytes_ >= 56 || compression_ == BmpCompression::AlphaBitFields;
      masks = {field(54), field(58), field(62), has_alpha_mask ? field(66) : 0};
    }
    Tensor pixels(DataType::UInt8, {height_, width_, 4});
    std::uint8_t* to = pixels.values<std::uint8_t>().data();
    std::uint32_t any_bits = 0;
    for (std::int64_t y = 0; y < height_; ++y) {
      ByteCursor cursor{data().substr(flipped(y) * pitch())};
      for (std::int64_t x = 0; x < width_; ++x) {
        const std::uint32_t value = cursor.take_little_endian(bits_ / 8);
        any_bits |= value;
        for (const std::uint64_t mask : masks)
          *to++ = mask == 0 ? 0 : ((value & mask) * 255 + mask / 2) / mask;
      }
    }
    // Many programs leave the fourth byte at zero, and do not mean a picture that is invisible.
    return (any_bits & masks[3]) != 0 ? pixels : select_channels(pixels, {0, 1, 2});
  }

  std::string_view file_;
  std::uint32_t header_bytes_;
  std::int64_t width_ = 0;
  std::int64_t height_ = 0;
  bool is_bottom_up_ = true;
  int bits_ = 0;
  BmpCompression compression_ = BmpCompression::None;
};

void put_fields(std::string& bytes, std::initializer_list<std::uint64_t> numbers, int size = 4) {
  for (const std::uint64_t number : numbers) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(number >> 8 * i);
  }
}

}  // namespace

Picture decode_bmp(std::string_view file, const Selection& /*selection*/) {
  return BmpDecoder(file).decode();
}

void encode_bmp(Picture& picture, std::optional<int> /*quality*/, std::FILE* file) {
  leave_out_tags(picture);
  if (!picture.texts.empty()) leave_out(picture, "the texts");
  const Tensor& pixels = picture.pixels;
  const std::string_view profile = view_of(picture.icc_profile);
  const bool has_alpha = has_alpha_channel(pixels);
  const int channels = has_alpha ? 4 : 3;
  const std::uint64_t height = pixels.shape()[0];
  const std::uint64_t width = pixels.shape()[1];
  std::vector<std::uint8_t> row(round_up(width * channels, 4));
  // The plain header is the one that every program reads.
  const std::uint64_t header_bytes = has_alpha || !profile.empty() ? kV5HeaderBytes : kInfoHeaderBytes;
  const std::uint64_t data_offset = kBmpFileHeaderBytes + header_bytes;
  const std::uint64_t data_bytes = row.size() * height;
  if (data_offset + data_bytes + profile.size() > UINT32_MAX) fail("BMP holds at most 4 GB; PNG has room");
  const Resolution resolution = picture.resolution.value_or(Resolution());
  const auto per_metre = [&](double per_inch) -> std::uint64_t {
    return resolution.has_unit ? std::llround(per_inch * kBmpInchesPerMetre) : 0;
  };

  std::string header = "BM";
  put_fields(header,
             {data_offset + data_bytes + profile.size(), 0, data_offset, header_bytes, width, height});
  put_fields(header, {1, 8ULL * channels}, 2);
  put_fields(header,
             {static_cast<std::uint64_t>(has_alpha ? BmpCompression::BitFields : BmpCompression::None),
              data_bytes, per_metre(resolution.x), per_metre(resolution.y), 0, 0});
  if (header_bytes == kV5HeaderBytes) {
    constexpr std::size_t kCalibrationBytes = 48;
    constexpr std::uint64_t kPerceptualIntent = 4;
    put_fields(header, {0xFF0000, 0xFF00, 0xFF, has_alpha ? 0xFF000000 : 0});
    header.append(profile.empty() ? kSrgbSpace : kEmbeddedProfile).append(kCalibrationBytes, '\0');
    put_fields(header,
               {kPerceptualIntent, profile.empty() ? 0 : header_bytes + data_bytes, profile.size(), 0});
  }
  // A failure sets the stream's error flag, which is checked later.
  std::fwrite(header.data(), 1, header.size(), file);
  for (std::int64_t y = pixels.shape()[0] - 1; y >= 0; --y) {
    convert_row_to_8_bits(pixels, y, channels, row.data());
    for (std::uint64_t x = 0; x < width; ++x) std::swap(row[x * channels], row[x * channels + 2]);
    std::fwrite(row.data(), 1, row.size(), file);
  }
  if (!profile.empty()) std::fwrite(unsigned_data(profile), 1, profile.size(), file);
}

}  // namespace impasto
