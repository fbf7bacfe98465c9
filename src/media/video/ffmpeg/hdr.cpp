#include "media/video/ffmpeg/hdr.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace impasto::video::ffmpeg {
namespace {

/// Returns FFmpeg's field for `MasteringDisplay::chromaticities[index]`. FFmpeg orders the primaries red,
/// green, blue, and `MasteringDisplay` green, blue, red.
AVRational& chromaticity(AVMasteringDisplayMetadata& display, std::size_t index) {
  return index < 6 ? display.display_primaries[(index / 2 + 1) % 3][index % 2]
                   : display.white_point[index % 2];
}

template <class Code>
void store_scaled(Code& code, AVRational value, int scale) {
  const double exact = value.den != 0 ? av_q2d(value) * scale : 0;
  code = static_cast<Code>(std::llround(std::clamp<double>(exact, 0, std::numeric_limits<Code>::max())));
}

MasteringDisplay from_side_data(AVMasteringDisplayMetadata data) {
  MasteringDisplay display;
  for (std::size_t i = 0; data.has_primaries != 0 && i < display.chromaticities.size(); ++i)
    store_scaled(display.chromaticities[i], chromaticity(data, i), MasteringDisplay::kChromaticityScale);
  if (data.has_luminance != 0) {
    store_scaled(display.max_luminance, data.max_luminance, MasteringDisplay::kLuminanceScale);
    store_scaled(display.min_luminance, data.min_luminance, MasteringDisplay::kLuminanceScale);
  }
  return display;
}

AVMasteringDisplayMetadata to_side_data(const MasteringDisplay& display) {
  AVMasteringDisplayMetadata data{};
  for (std::size_t i = 0; i < display.chromaticities.size(); ++i)
    chromaticity(data, i) = {display.chromaticities[i], MasteringDisplay::kChromaticityScale};
  data.max_luminance = {static_cast<int>(display.max_luminance), MasteringDisplay::kLuminanceScale};
  data.min_luminance = {static_cast<int>(display.min_luminance), MasteringDisplay::kLuminanceScale};
  data.has_primaries = int{display.chromaticities[0] != 0};
  data.has_luminance = int{display.max_luminance != 0};
  return data;
}

AVContentLightMetadata to_side_data(const ContentLight& light) { return {light.max_cll, light.max_fall}; }

/// Returns the stream's side data, else the frame's, else a zeroed struct.
template <class Data>
Data find_side_data(const AVStream& stream, AVPacketSideDataType in_stream, const AVFrame& frame,
                    AVFrameSideDataType in_frame) {
  for (const AVPacketSideData& data : side_data_of(stream)) {
    if (data.type == in_stream) return *reinterpret_cast<const Data*>(data.data);
  }
  const AVFrameSideData* data = av_frame_get_side_data(&frame, in_frame);
  return data != nullptr ? *reinterpret_cast<const Data*>(data->data) : Data{};
}

template <class Metadata>
void add_if_known(AVStream& stream, AVPacketSideDataType type, const Metadata& metadata) {
  if (!metadata.is_known()) return;
  const auto data = to_side_data(metadata);
  add_side_data(stream, type, {reinterpret_cast<const std::uint8_t*>(&data), sizeof data});
}

template <class Metadata>
void add_if_known(AVFrame& frame, AVFrameSideDataType type, const Metadata& metadata) {
  if (!metadata.is_known()) return;
  const auto data = to_side_data(metadata);
  std::memcpy(allocated(av_frame_new_side_data(&frame, type, sizeof data))->data, &data, sizeof data);
}

/// Formats the mastering display parameter. x264 and x265 take the scaled integers, and SVT-AV1 decimal
/// values.
std::string display_parameter(const MasteringDisplay& display, bool takes_codes) {
  const auto number = [&](std::uint32_t code, int scale) {
    return takes_codes ? std::to_string(code) : fmt::format("{:.5f}", static_cast<double>(code) / scale);
  };
  std::string text;
  for (std::size_t i = 0; i < 4; ++i) {
    text += fmt::format("{}({},{})", std::array{"G", "B", "R", "WP"}[i],
                        number(display.chromaticities[2 * i], MasteringDisplay::kChromaticityScale),
                        number(display.chromaticities[2 * i + 1], MasteringDisplay::kChromaticityScale));
  }
  return fmt::format("{}L({},{})", text, number(display.max_luminance, MasteringDisplay::kLuminanceScale),
                     number(display.min_luminance, MasteringDisplay::kLuminanceScale));
}

}  // namespace

Colorimetry read_colorimetry(const AVStream& stream, const AVFrame& first_frame) {
  const auto stated = [](int in_frame, int in_stream) {
    return static_cast<std::uint8_t>(in_frame != Colorimetry::kUnspecified ? in_frame : in_stream);
  };
  const auto light = find_side_data<AVContentLightMetadata>(stream, AV_PKT_DATA_CONTENT_LIGHT_LEVEL,
                                                            first_frame, AV_FRAME_DATA_CONTENT_LIGHT_LEVEL);
  return {stated(first_frame.color_primaries, stream.codecpar->color_primaries),
          stated(first_frame.color_trc, stream.codecpar->color_trc),
          from_side_data(find_side_data<AVMasteringDisplayMetadata>(
              stream, AV_PKT_DATA_MASTERING_DISPLAY_METADATA, first_frame,
              AV_FRAME_DATA_MASTERING_DISPLAY_METADATA)),
          {static_cast<std::uint16_t>(light.MaxCLL), static_cast<std::uint16_t>(light.MaxFALL)}};
}

void add_hdr_side_data(AVStream& stream, const Colorimetry& colours) {
  add_if_known(stream, AV_PKT_DATA_MASTERING_DISPLAY_METADATA, colours.mastering_display);
  add_if_known(stream, AV_PKT_DATA_CONTENT_LIGHT_LEVEL, colours.content_light);
}

void add_hdr_side_data(AVFrame& frame, const Colorimetry& colours) {
  add_if_known(frame, AV_FRAME_DATA_MASTERING_DISPLAY_METADATA, colours.mastering_display);
  add_if_known(frame, AV_FRAME_DATA_CONTENT_LIGHT_LEVEL, colours.content_light);
}

std::vector<std::string> hdr_parameters(std::string_view encoder, const Colorimetry& colours) {
  const bool is_x265 = encoder == "libx265";
  const bool is_svt = encoder == "libsvtav1";
  std::vector<std::string> parameters;
  if (colours.mastering_display.is_known()) {
    parameters.push_back(fmt::format("{}={}", is_x265 ? "master-display" : "mastering-display",
                                     display_parameter(colours.mastering_display, !is_svt)));
  }
  if (const ContentLight& light = colours.content_light; light.is_known()) {
    parameters.push_back(fmt::format("{}={},{}",
                                     is_x265  ? "max-cll"
                                     : is_svt ? "content-light"
                                              : "cll",
                                     light.max_cll, light.max_fall));
  }
  return parameters;
}

}  // namespace impasto::video::ffmpeg
