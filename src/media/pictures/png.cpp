// Decodes and encodes PNG and APNG. libpng handles the pixels, and sees each frame as a separate still PNG.
#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "media/pictures/bytes.h"
#include "media/pictures/canvas.h"
#include "media/pictures/codecs.h"
#include "media/pictures/png_chunks.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace {

[[noreturn]] void on_error(png_structp png, const char* message) {
  static_cast<ErrorTrap*>(png_get_error_ptr(png))->raise(message);
}

/// Ignores libpng's warnings, none of which affect the pixels.
void on_warning(png_structp /*png*/, const char* /*message*/) {}

/// Owns libpng's state for one image.
struct Png {
  enum class Mode { Read, Write };

  explicit Png(Mode chosen)
      : mode(chosen),
        state((mode == Mode::Read ? png_create_read_struct : png_create_write_struct)(
            PNG_LIBPNG_VER_STRING, &trap, on_error, on_warning)),
        info(png_create_info_struct(state)) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_user_limits(state, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_benign_errors(state, 1);
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() {
    mode == Mode::Read ? png_destroy_read_struct(&state, &info, nullptr)
                       : png_destroy_write_struct(&state, &info);
  }

  ErrorTrap trap;
  Mode mode;
  png_structp state;
  png_infop info;
};

void use_native_byte_order(png_structp png) {
  if constexpr (std::endian::native == std::endian::little) png_set_swap(png);
}

void read_from_memory(png_structp png, png_bytep to, std::size_t count) {
  const std::string_view bytes = static_cast<ByteCursor*>(png_get_io_ptr(png))->take(count);
  if (bytes.size() < count) png_error(png, kTruncatedMessage);
  std::ranges::copy(bytes, to);
}

/// Allocates the decoded image. Palettes, bit depths under 8 and tRNS transparency expand to plain channels.
Tensor allocate_expanded(const Png& png) {
  const int colour_type = png_get_color_type(png.state, png.info);
  const bool colour = (colour_type & PNG_COLOR_MASK_COLOR) != 0;
  const bool alpha =
      (colour_type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png.state, png.info, PNG_INFO_tRNS) != 0;
  return allocate_pixels(png_get_bit_depth(png.state, png.info) == 16 ? DataType::UInt16 : DataType::UInt8,
                         png_get_image_height(png.state, png.info), png_get_image_width(png.state, png.info),
                         (colour ? 3 : 1) + (alpha ? 1 : 0));
}

/// The default image, or a frame of an animation.
struct PngImage {
  /// The fcTL payload. It is empty for a default image that is not part of the animation.
  std::string_view control;
  std::vector<std::string_view> data;  ///< The IDAT or fdAT payloads that form the zlib stream.
};

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : png_(parse_png_chunks(file, picture_)) {
    read_png_metadata(png_.chunks, picture_);
    for (const PngChunk& chunk : png_.chunks) add_chunk(chunk);
    const bool lacks_frames = std::ssize(images_) - first_frame() < declared_frames_;
    picture_.is_cut_off |= !png_.has_end && lacks_frames;
    if (images_[0].data.empty()) throw Error(png_.has_end ? "it has no image data" : kTruncatedMessage);
  }

  Picture decode(FrameSelection frames) && {
    if (images_.size() > 1 && frames == FrameSelection::All) {
      decode_animation();
    } else {
      picture_.pixels = decode_image(header().substr(0, 8), images_[0]);
      if (images_.size() > 1) leave_out(picture_, kLaterFrames);
    }
    return std::move(picture_);
  }

 private:
  std::string_view header() const { return png_.chunks[0].data; }
  std::int64_t first_frame() const { return images_[0].control.empty() ? 1 : 0; }

  void add_chunk(const PngChunk& chunk) {
    constexpr std::size_t kControlSize = 26;
    const bool is_before_data = images_[0].data.empty();
    ByteCursor cursor{chunk.data};
    if (chunk.type == "IDAT") {
      images_[0].data.push_back(chunk.data);
    } else if (is_before_data && (chunk.type == "PLTE" || chunk.type == "tRNS")) {
      palette_ += png_chunk(chunk.type, chunk.data);
    } else if (is_before_data && chunk.type == "acTL") {
      declared_frames_ = cursor.take_big_endian(4);
      picture_.animation.plays = cursor.take_big_endian(4);
    } else if (chunk.type == "fcTL" && (declared_frames_ > 0 || is_before_data)) {
      if (chunk.data.size() != kControlSize) fail("a frame's control chunk is damaged");
      (is_before_data ? images_[0] : images_.emplace_back()).control = chunk.data;
    } else if (chunk.type == "fdAT" && images_.size() > 1) {
      cursor.take(4);  // This skips the sequence number.
      images_.back().data.push_back(cursor.rest);
    }
  }

  /// Decodes one image. `size` holds the width and height in IHDR's encoding. If the file ends within the
  /// image, this sets `is_cut_off` and returns the rows decoded so far.
  Tensor decode_image(std::string_view size, const PngImage& image) {
    std::string still(kPngSignature);
    still += png_chunk("IHDR", std::string(size).append(header().substr(8))) + palette_;
    for (const std::string_view piece : image.data) still += png_chunk("IDAT", piece);
    still += png_chunk("IEND", {});
    ByteCursor cursor{still};
    Png png(Png::Mode::Read);
    png.trap.run([&] {
      png_set_read_fn(png.state, &cursor, read_from_memory);
      png_read_info(png.state, png.info);
    });
    Tensor pixels = allocate_expanded(png);
    const std::int64_t height = pixels.shape()[0];
    const std::size_t row_bytes = pixels.bytes().size() / height;
    int passes = 0;
    png.trap.run([&] {
      png_set_expand(png.state);
      use_native_byte_order(png.state);
      passes = png_set_interlace_handling(png.state);
      png_read_update_info(png.state, png.info);
      if (png_get_rowbytes(png.state, png.info) != row_bytes) png_error(png.state, "its chunks disagree");
    });
    for (std::int64_t step = 0; step < passes * height; ++step) {
      png_byte* row = &pixels.values<png_byte>()[step % height * row_bytes];
      try {
        // As libpng's "display row", an early Adam7 pass also fills the pixels of later passes, which a
        // truncated file may lack.
        png.trap.run(
            [&] { png_read_row(png.state, png_.has_end ? row : nullptr, png_.has_end ? nullptr : row); });
      } catch (const Error&) {
        const bool reached_eof = cursor.rest.size() <= 4;  // Only the CRC of IEND remains.
        if (png_.has_end || !reached_eof) throw;
        picture_.is_cut_off = true;
        return top_rows(pixels, step);
      }
    }
    return pixels;
  }

  Subframe decode_frame(const PngImage& image) {
    ByteCursor control{image.control.substr(4)};
    const std::string_view size = control.take(8);
    ByteCursor frame_size{size};
    ByteCursor canvas_size{header()};
    if (frame_size.take_big_endian(4) > canvas_size.take_big_endian(4) ||
        frame_size.take_big_endian(4) > canvas_size.take_big_endian(4))
      fail("a frame is larger than the picture");
    Subframe frame{decode_image(size, image), control.take_big_endian(4), control.take_big_endian(4)};
    frame.delay = {control.take_big_endian(2), control.take_big_endian(2)};
    if (frame.delay.denominator == 0) frame.delay.denominator = 100;
    frame.disposal = static_cast<Subframe::Disposal>(std::min(control.take_big_endian(1), 2U));
    frame.blends = control.take_big_endian(1) != 0;
    return frame;
  }

  void decode_animation() {
    ByteCursor size{header()};
    const std::int64_t width = size.take_big_endian(4);
    const std::int64_t height = size.take_big_endian(4);
    if (std::max(width, height) > PNG_UINT_31_MAX) fail("its header is damaged");
    const std::span<const PngImage> frames = std::span(images_).subspan(first_frame());
    if (first_frame() > 0) leave_out(picture_, "the still picture that stands in for the animation");
    Canvas canvas(height, width, std::ssize(frames));
    bool has_alpha = false;
    for (const PngImage& image : frames) {
      try {
        const Subframe frame = decode_frame(image);
        has_alpha = has_alpha_channel(frame.pixels);
        canvas.draw(frame);
      } catch (const Error&) {
        if (png_.has_end || &image != &frames.back()) throw;
        picture_.is_cut_off = true;
      }
    }
    std::move(canvas).finish(picture_, has_alpha);
  }

  Picture picture_;
  PngStructure png_;
  std::string palette_;  ///< The PLTE and tRNS chunks, which all frames share.
  std::vector<PngImage> images_{1};
  std::int64_t declared_frames_ = 0;
};

/// Encodes `pixels` as a still PNG file without metadata.
std::string compress_png(const Tensor& pixels) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGB_ALPHA};
  const Shape& shape = pixels.shape();
  const std::size_t row_bytes = pixels.bytes().size() / shape[0];
  std::string file;
  Png png(Png::Mode::Write);
  png.trap.run([&] {
    const png_rw_ptr append = [](png_structp state, png_bytep data, std::size_t size) {
      static_cast<std::string*>(png_get_io_ptr(state))->append(reinterpret_cast<const char*>(data), size);
    };
    png_set_write_fn(png.state, &file, append, [](png_structp /*state*/) {});
    png_set_IHDR(png.state, png.info, shape[1], shape[0], 8 * static_cast<int>(size_of(pixels.type())),
                 kColourTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    // On photos, searching for row filters and LZ77 matches takes longer than most networks and gains little.
    png_set_filter(png.state, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_PAETH);
    png_set_compression_strategy(png.state, Z_RLE);
    png_write_info(png.state, png.info);
    use_native_byte_order(png.state);
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      png_write_row(png.state, &pixels.values<png_byte>()[row * row_bytes]);
    }
    png_write_end(png.state, nullptr);
  });
  return file;
}

/// Builds the fcTL chunk of a frame that replaces the whole canvas.
std::string frame_control(std::uint32_t sequence, const Shape& shape, Animation::Delay delay) {
  const std::uint32_t common = std::gcd(delay.numerator, delay.denominator);
  const bool fits = std::max(delay.numerator, delay.denominator) <= 0xFFFF;
  // The delay's numerator and denominator must each fit in 16 bits.
  const std::uint32_t divisor =
      fits ? 1 : common * (std::max(delay.numerator, delay.denominator) / common / 0x10000 + 1);
  return png_chunk("fcTL", big_endian(sequence, 4) + big_endian(shape[1], 4) + big_endian(shape[0], 4) +
                               big_endian(0, 8) + big_endian(delay.numerator / divisor, 2) +
                               big_endian(std::max(delay.denominator / divisor, 1U), 2) + big_endian(0, 2));
}

}  // namespace

Picture decode_png(std::string_view file, const Selection& selection) {
  return PngDecoder(file).decode(selection.frames);
}

void encode_png(Picture& picture, std::optional<int> /*quality*/, std::FILE* file) {
  const auto write = [&](const std::string& bytes) { std::fwrite(bytes.data(), 1, bytes.size(), file); };
  const Animation& animation = picture.animation;
  const std::size_t frame_count = 1 + animation.later_frames.size();
  std::uint32_t sequence = 0;
  for (std::size_t index = 0; index < frame_count; ++index) {
    const std::string still = compress_png(index == 0 ? picture.pixels : animation.later_frames[index - 1]);
    const std::vector<PngChunk> chunks = parse_png_chunks(still, picture).chunks;
    if (index == 0)
      write(std::string(kPngSignature) + png_chunk("IHDR", chunks[0].data) + encode_png_metadata(picture));
    if (index == 0 && frame_count > 1)
      write(png_chunk("acTL", big_endian(frame_count, 4) + big_endian(animation.plays, 4)));
    if (frame_count > 1) write(frame_control(sequence++, picture.pixels.shape(), animation.delays[index]));
    for (const PngChunk& chunk : std::span(chunks).subspan(1))
      write(index == 0 ? png_chunk("IDAT", chunk.data)
                       : png_chunk("fdAT", big_endian(sequence++, 4).append(chunk.data)));
  }
  write(png_chunk("IEND", {}));
}

}  // namespace impasto
