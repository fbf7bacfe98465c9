// Decodes and encodes JPEG pixel data with libjpeg. The metadata is handled in jpeg_segments.cpp.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>  // jpeglib.h uses FILE without declaring it.

#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/exif.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/jpeg_round_trip.h"
#include "media/pictures/jpeg_segments.h"
#include "media/pictures/samples.h"

// clang-format off: jerror.h depends on the settings that jpeglib.h brings in.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace impasto {
namespace {

constexpr int kDefaultJpegQuality = 95;
/// The limit on scans in a progressive JPEG. Encoders write about ten. Each scan visits the whole picture, so
/// a small file with many scans could take hours to decode.
constexpr int kMaxScans = 500;

/// The error state that libjpeg's callbacks report.
struct JpegErrorState {
  ErrorTrap trap;
  bool reached_eof = false;        ///< Whether the input ended and libjpeg inserted a fake EOI marker.
  bool is_scan_truncated = false;  ///< Whether a scan ran out of entropy-coded data.
};

JpegErrorState& error_state_of(j_common_ptr jpeg) { return *static_cast<JpegErrorState*>(jpeg->client_data); }

[[noreturn]] void on_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  error_state_of(jpeg).trap.raise(error_state_of(jpeg).reached_eof ? kTruncatedMessage : message.data());
}

/// Turns libjpeg's warnings into errors, since it only warns of corrupt data and fills in grey. The warnings
/// that are ignored here leave the pixels intact, and truncation is recorded instead of raised.
void on_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level >= 0 || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
      code == JWRN_NOT_SEQUENTIAL)
    return;
  JpegErrorState& error_state = error_state_of(jpeg);
  if (code == JWRN_JPEG_EOF) {
    error_state.reached_eof = true;
    // The arithmetic decoder pads with zeros and no further warning, so only its position reveals lost rows.
    const jpeg_decompress_struct& state = *reinterpret_cast<j_decompress_ptr>(jpeg);
    error_state.is_scan_truncated |=
        state.arith_code != 0 && state.input_iMCU_row + 1 < state.total_iMCU_rows;
    return;
  }
  if (!error_state.reached_eof) on_error(jpeg);
  error_state.is_scan_truncated = true;
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans) {
    error_state_of(jpeg).trap.raise("it has too many scans");
  }
}

/// Owns libjpeg's state for one file.
template <class State>
struct Jpeg : JpegErrorState {
  Jpeg() {
    state.err = jpeg_std_error(&errors);
    state.client_data = static_cast<JpegErrorState*>(this);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  jpeg_error_mgr errors{};
  State state{};
};

/// The values of JFIF's density unit.
enum JfifUnit : std::uint8_t { AspectOnly, PerInch, PerCentimetre };

std::optional<Resolution> jfif_resolution(const jpeg_decompress_struct& state) {
  const bool has_unit = state.density_unit != AspectOnly;
  if (state.X_density == 0 || state.Y_density == 0 || (!has_unit && state.X_density == state.Y_density))
    return std::nullopt;
  const double units_per_inch = state.density_unit == PerCentimetre ? 2.54 : 1;
  return Resolution{state.X_density * units_per_inch, state.Y_density * units_per_inch, has_unit};
}

/// Returns whether the scans read so far supplied every bit of every DCT coefficient.
bool has_all_scans(const jpeg_decompress_struct& state) {
  for (int c = 0; c < state.num_components; ++c) {
    if (state.comp_info[c].quant_table == nullptr) return false;
    if (state.progressive_mode != 0 && std::ranges::count(state.coef_bits[c], 0) < DCTSIZE2) return false;
  }
  return true;
}

/// Starts to compress `pixels`, once `state` has its destination. Errors must be trapped.
void start_compress(jpeg_compress_struct& state, const Tensor& pixels, int quality, bool subsamples,
                    const std::optional<Resolution>& resolution) {
  state.image_height = pixels.shape()[0];
  state.image_width = pixels.shape()[1];
  state.input_components = static_cast<int>(colour_channels(pixels));
  state.in_color_space = state.input_components == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, quality, TRUE);
  state.comp_info[0].h_samp_factor = state.comp_info[0].v_samp_factor = subsamples ? 2 : 1;
  if (resolution) {
    state.density_unit = resolution->has_unit ? PerInch : AspectOnly;
    state.X_density = std::lround(resolution->x);
    state.Y_density = std::lround(resolution->y);
  }
  jpeg_start_compress(&state, TRUE);
}

/// Compresses all rows, through `row`, which has room for one. Errors must be trapped.
void finish_compress(jpeg_compress_struct& state, const Tensor& pixels, JSAMPROW row) {
  for (std::int64_t y = 0; y < pixels.shape()[0]; ++y) {
    convert_row_to_8_bits(pixels, y, state.input_components, row);
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
}

}  // namespace

Picture decode_jpeg(std::string_view file, const Selection& /*selection*/) {
  Picture picture;
  const std::string_view stream = read_jpeg_segments(file, picture);
  Jpeg<jpeg_decompress_struct> jpeg;
  jpeg_decompress_struct& state = jpeg.state;
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg.trap.run([&] {
    jpeg_create_decompress(&state);
    state.progress = &progress;
    jpeg_mem_src(&state, unsigned_data(stream), stream.size());
    jpeg_read_header(&state, TRUE);
  });
  if (state.out_color_space == JCS_UNKNOWN)
    fail("it has {} channels of unknown meaning", state.num_components);
  picture.resolution = jfif_resolution(state);

  Tensor pixels =
      allocate_pixels(DataType::UInt8, state.image_height, state.image_width, state.num_components);
  const std::size_t row_bytes = pixels.bytes().size() / state.image_height;
  jpeg.trap.run([&] { jpeg_start_decompress(&state); });
  // libjpeg has consumed a multi-scan file by now, and each complete scan covers all rows.
  const bool has_all_rows = state.input_scan_number > 1;
  std::int64_t rows = 0;
  for (; rows < state.output_height; ++rows) {
    JSAMPROW row = &pixels.values<JSAMPLE>()[rows * row_bytes];
    jpeg.trap.run([&] { jpeg_read_scanlines(&state, &row, 1); });
    if (jpeg.is_scan_truncated && !has_all_rows) break;
  }
  picture.is_cut_off = jpeg.is_scan_truncated || (jpeg.reached_eof && !has_all_scans(state));
  picture.pixels = top_rows(pixels, rows);
  if (state.out_color_space == JCS_CMYK) convert_cmyk(picture);
  return picture;
}

void encode_jpeg(Picture& picture, std::optional<int> quality, std::FILE* file) {
  std::optional<Resolution>& resolution = picture.resolution;
  if (resolution &&
      (std::max(resolution->x, resolution->y) > 0xFFFF || std::min(resolution->x, resolution->y) < 1)) {
    set_exif_resolution(picture.exif, *resolution);  // JFIF densities are 16-bit integers.
    resolution.reset();
  }
  const std::vector<JpegSegment> segments = jpeg_segments_for(picture);
  std::vector<JSAMPLE> row(picture.pixels.shape()[1] * colour_channels(picture.pixels));
  Jpeg<jpeg_compress_struct> jpeg;
  jpeg_compress_struct& state = jpeg.state;
  jpeg.trap.run([&] {
    jpeg_create_compress(&state);
    jpeg_stdio_dest(&state, file);
    // Chroma subsampling would undo part of an upscaler's work.
    start_compress(state, picture.pixels, quality.value_or(kDefaultJpegQuality), /*subsamples=*/false,
                   resolution);
    for (const auto& [marker, data] : segments)
      jpeg_write_marker(&state, marker, unsigned_data(data), data.size());
    finish_compress(state, picture.pixels, row.data());
  });
}

Tensor jpeg_round_trip(const Tensor& rgb, int quality, bool subsamples) {
  // This is libjpeg-turbo's bound for the size of a file, so libjpeg never replaces the buffer.
  std::vector<JSAMPLE> file(2 * 3 * (rgb.shape()[0] + 16) * (rgb.shape()[1] + 16) + 2048);
  JSAMPLE* bytes = file.data();
  unsigned long size = file.size();  // NOLINT(google-runtime-int): libjpeg's type.
  std::vector<JSAMPLE> row(rgb.shape()[1] * 3);
  Jpeg<jpeg_compress_struct> jpeg;
  jpeg.trap.run([&] {
    jpeg_create_compress(&jpeg.state);
    jpeg_mem_dest(&jpeg.state, &bytes, &size);
    start_compress(jpeg.state, rgb, quality, subsamples, {});
    finish_compress(jpeg.state, rgb, row.data());
  });
  return decode_jpeg({reinterpret_cast<const char*>(bytes), size}, {}).pixels;
}

}  // namespace impasto
