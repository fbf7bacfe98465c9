// Converts HDR10 static metadata between FFmpeg's side data, `Colorimetry` and encoder parameters.
#pragma once

#include "media/video/colorimetry.h"
#include "media/video/ffmpeg/api.h"

namespace impasto::video::ffmpeg {

/// Reads the colour metadata from the container and the bitstream.
Colorimetry read_colorimetry(const AVStream& stream, const AVFrame& first_frame);

/// Adds the metadata as stream side data, which the muxer writes to the container.
void add_hdr_side_data(AVStream& stream, const Colorimetry& colours);
/// Adds the metadata as frame side data, for encoders that read it there, such as NVENC.
void add_hdr_side_data(AVFrame& frame, const Colorimetry& colours);
/// Returns the "name=value" parameters that make x264, x265 or SVT-AV1 write the metadata to the bitstream.
std::vector<std::string> hdr_parameters(std::string_view encoder, const Colorimetry& colours);

}  // namespace impasto::video::ffmpeg
