// JPEG's pixels, through libjpeg.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>  // jpeglib.h uses FILE without declaring it.

#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"
#include "media/pictures/exif.h"
#include "media/pictures/jpeg_segments.h"
#include "media/pictures/profiles.h"
#include "media/pictures/samples.h"

// clang-format off: jerror.h depends on the settings that jpeglib.h brings in.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace impasto {
namespace {

constexpr int kQuality = 95;
/// Encoders write about ten. Each scan visits the whole picture, so a small file of many could take hours.
constexpr int kMaxScans = 500;

/// What libjpeg's callbacks report.
struct JpegEvents {
  ErrorTrap trap;
  bool has_run_out = false;  ///< The file has ended, and libjpeg has made up an end marker.
  bool lacks_data = false;   ///< A scan needed more than there was.
};

JpegEvents& events_of(j_common_ptr jpeg) { return *static_cast<JpegEvents*>(jpeg->client_data); }

[[noreturn]] void on_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  events_of(jpeg).trap.raise(events_of(jpeg).has_run_out ? kCutOff : message.data());
}

/// libjpeg only warns of lost data, and paints it grey. The flaws let through here leave the pixels intact.
void on_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level >= 0 || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
      code == JWRN_NOT_SEQUENTIAL)
    return;
  JpegEvents& events = events_of(jpeg);
  if (code == JWRN_JPEG_EOF) {
    events.has_run_out = true;
    // The arithmetic decoder goes on with zeros and no warning, so only its place tells.
    const jpeg_decompress_struct& state = *reinterpret_cast<j_decompress_ptr>(jpeg);
    events.lacks_data |= state.arith_code != 0 && state.input_iMCU_row + 1 < state.total_iMCU_rows;
    return;
  }
  if (!events.has_run_out) on_error(jpeg);
  events.lacks_data = true;
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxScans) {
    events_of(jpeg).trap.raise("it has too many scans");
  }
}

/// Owns libjpeg's state for one file.
template <class State>
struct Jpeg : JpegEvents {
  Jpeg() {
    state.err = jpeg_std_error(&errors);
    state.client_data = static_cast<JpegEvents*>(this);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  jpeg_error_mgr errors{};
  State state{};
};

/// For inks without a profile. Files store them inverted, as Photoshop began it: 255 is none.
Tensor inks_to_rgb(const Tensor& inks) {
  Tensor rgb(DataType::UInt8, {inks.shape()[0], inks.shape()[1], 3});
  const std::span<const JSAMPLE> from = inks.values<JSAMPLE>();
  const std::span<JSAMPLE> to = rgb.values<JSAMPLE>();
  for (std::size_t pixel = 0; pixel < to.size() / 3; ++pixel) {
    for (int c = 0; c < 3; ++c) to[3 * pixel + c] = (from[4 * pixel + c] * from[4 * pixel + 3] + 127) / 255;
  }
  return rgb;
}

void convert_inks(Picture& picture) {
  const std::optional<Tensor> managed = cmyk_to_srgb(picture.pixels, picture.icc_profile);
  if (!managed && !picture.icc_profile.empty())
    leave_out(picture, "the ICC profile, which is not one for CMYK");
  picture.pixels = managed ? *managed : inks_to_rgb(picture.pixels);
  picture.icc_profile.clear();
}

/// The values of JFIF's density unit.
enum JfifUnit : std::uint8_t { AspectOnly, PerInch, PerCentimetre };

std::optional<Resolution> jfif_resolution(const jpeg_decompress_struct& state) {
  const bool has_unit = state.density_unit != AspectOnly;
  if (state.X_density == 0 || state.Y_density == 0 || (!has_unit && state.X_density == state.Y_density))
    return std::nullopt;
  const double units_per_inch = state.density_unit == PerCentimetre ? 2.54 : 1;
  return Resolution{state.X_density * units_per_inch, state.Y_density * units_per_inch, has_unit};
}

/// Tells whether the scans so far have given every bit of every coefficient.
bool has_all_scans(const jpeg_decompress_struct& state) {
  for (int c = 0; c < state.num_components; ++c) {
    if (state.comp_info[c].quant_table == nullptr) return false;
    if (state.progressive_mode != 0 && std::ranges::count(state.coef_bits[c], 0) < DCTSIZE2) return false;
  }
  return true;
}

Picture decode_jpeg(std::string_view file, Frames /*frames*/) {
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
  // A file of several scans has been read by now, and each whole scan covers all rows.
  const bool has_all_rows = state.input_scan_number > 1;
  std::int64_t rows = 0;
  for (; rows < state.output_height; ++rows) {
    JSAMPROW row = &pixels.values<JSAMPLE>()[rows * row_bytes];
    jpeg.trap.run([&] { jpeg_read_scanlines(&state, &row, 1); });
    if (jpeg.lacks_data && !has_all_rows) break;
  }
  picture.is_cut_off = jpeg.lacks_data || (jpeg.has_run_out && !has_all_scans(state));
  picture.pixels = top_rows(pixels, rows);
  if (state.out_color_space == JCS_CMYK) convert_inks(picture);
  return picture;
}

void encode_jpeg(Picture& picture, std::optional<int> quality, std::FILE* file) {
  std::optional<Resolution>& resolution = picture.resolution;
  if (resolution &&
      (std::max(resolution->x, resolution->y) > 0xFFFF || std::min(resolution->x, resolution->y) < 1)) {
    set_exif_resolution(picture.exif, *resolution);  // JFIF has only 16-bit integers.
    resolution.reset();
  }
  const std::vector<JpegSegment> segments = jpeg_segments_for(picture);
  const Shape& shape = picture.pixels.shape();
  const auto colours = static_cast<int>(colour_channels(picture.pixels));
  std::vector<JSAMPLE> samples(shape[1] * colours);
  Jpeg<jpeg_compress_struct> jpeg;
  jpeg_compress_struct& state = jpeg.state;
  jpeg.trap.run([&] {
    jpeg_create_compress(&state);
    jpeg_stdio_dest(&state, file);
    state.image_height = shape[0];
    state.image_width = shape[1];
    state.input_components = colours;
    state.in_color_space = colours == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(&state);
    jpeg_set_quality(&state, quality.value_or(kQuality), TRUE);
    // Colour keeps its full resolution: halving it would undo part of what an upscaler did.
    state.comp_info[0].h_samp_factor = state.comp_info[0].v_samp_factor = 1;
    if (resolution) {
      state.density_unit = resolution->has_unit ? PerInch : AspectOnly;
      state.X_density = std::lround(resolution->x);
      state.Y_density = std::lround(resolution->y);
    }
    jpeg_start_compress(&state, TRUE);
    for (const auto& [marker, data] : segments)
      jpeg_write_marker(&state, marker, unsigned_data(data), data.size());
    JSAMPROW row = samples.data();
    for (std::int64_t y = 0; y < shape[0]; ++y) {
      narrow_row(picture.pixels, y, colours, row);
      jpeg_write_scanlines(&state, &row, 1);
    }
    jpeg_finish_compress(&state);
  });
}

}  // namespace

Codec jpeg_codec() {
  return {.name = "JPEG",
          .signature = "\xFF\xD8\xFF",
          .endings = {".jpg", ".jpeg", ".jpe", ".jfif"},
          .decode = decode_jpeg,
          .encode = encode_jpeg};
}

}  // namespace impasto
