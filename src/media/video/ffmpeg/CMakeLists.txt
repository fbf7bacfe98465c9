target_sources(impasto_media PRIVATE
  api.cpp
  audio_transcoder.cpp
  camera.cpp
  codec_choice.cpp
  decoder.cpp
  deinterlacer.cpp
  demuxer.cpp
  encoder.cpp
  filter_graph.cpp
  gif.cpp
  hardware.cpp
  hdr.cpp
  journal_packets.cpp
  pipe_reader.cpp
  pixel_formats.cpp
  side_streams.cpp
  sink.cpp
  source.cpp
  subtitle_transcoder.cpp
  tags.cpp
  timeline.cpp
  truncation.cpp)
# Only FFmpeg's headers are used here: api.cpp loads the libraries when a video first needs them.
target_include_directories(impasto_media SYSTEM PRIVATE ${FFMPEG_INCLUDE_DIRS})
target_compile_definitions(impasto_media PRIVATE IMPASTO_HAS_FFMPEG)
