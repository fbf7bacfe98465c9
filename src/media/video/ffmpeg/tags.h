// Copies the input's metadata tags, chapters and timecode to the output.
#pragma once

#include "media/video/ffmpeg/source.h"

namespace impasto::video::ffmpeg {

/// Copies a stream's disposition and tags, such as its title and language, except those that describe the old
/// encoding.
void copy_stream_metadata(const AVStream& from, AVStream& to);

/// Copies the tags, chapters and timecode, adjusted to the selected time range. `output` must already have
/// all its streams, of which `video` is the model's output. `muxer_options` receives the options that the
/// muxer needs to write the tags.
void copy_tags(const ContainerSource& input, AVFormatContext& output, AVStream& video,
               Dictionary& muxer_options, const Context& context);

}  // namespace impasto::video::ffmpeg
