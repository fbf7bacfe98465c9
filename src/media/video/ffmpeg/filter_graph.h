#pragma once

#include "media/video/ffmpeg/api.h"

namespace impasto::video::ffmpeg {

/// A libavfilter graph with one input and one output.
class FilterGraph {
 public:
  /// Builds a graph for frames with the format and size of `like`. `filters` is parsed as a filtergraph
  /// description, so it must not contain user input.
  FilterGraph(const std::string& filters, const AVFrame& like, int threads);

  /// Sends a frame, or null to signal the end of the input. A frame that is not reference-counted is copied.
  void push(const AVFrame* frame);
  /// Returns the next output frame, or null if none is ready.
  FramePtr pull();

 private:
  std::unique_ptr<AVFilterGraph, Deleter> graph_;
  AVFilterContext* input_ = nullptr;
  AVFilterContext* output_ = nullptr;
};

}  // namespace impasto::video::ffmpeg
