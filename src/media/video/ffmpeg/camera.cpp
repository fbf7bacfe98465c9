#include "media/video/ffmpeg/camera.h"

extern "C" {
#include <libavdevice/avdevice.h>
}

#include "platform/dynamic_library.h"

#define IMPASTO_AVDEVICE(function) reinterpret_cast<decltype(&(function))>(device_library().find(#function))

namespace impasto::video::ffmpeg {
namespace {

const DynamicLibrary& device_library() {
  static const DynamicLibrary library("avdevice", LIBAVDEVICE_VERSION_MAJOR);
  if (!library.is_loaded()) fail("a camera needs FFmpeg's libavdevice ({}); install it", library.error());
  return library;
}

std::string first_video_device(const AVInputFormat& format) {
  AVDeviceInfoList* list = nullptr;
  const int count = IMPASTO_AVDEVICE(avdevice_list_input_sources)(&format, nullptr, nullptr, &list);
  std::string name;
  for (int index = 0; index < count && name.empty(); ++index) {
    const AVDeviceInfo& device = *list->devices[index];
    if (std::ranges::count(std::span(device.media_types, device.nb_media_types), AVMEDIA_TYPE_VIDEO) > 0)
      name = device.device_name;
  }
  IMPASTO_AVDEVICE(avdevice_free_list_devices)(&list);
  if (name.empty()) fail("there is no camera");
  return name;
}

}  // namespace

InputAddress address_of(const CaptureDevice& camera) {
  [[maybe_unused]] static const bool is_registered = [] {
    IMPASTO_AVDEVICE(avdevice_register_all)();
    return true;
  }();
  const AVInputFormat* format = av_find_input_format(camera.input_format);
  if (format == nullptr) fail("this FFmpeg was built without the input device {}", camera.input_format);
  return {camera.prefix + (camera.device.empty() ? first_video_device(*format) : camera.device), format};
}

}  // namespace impasto::video::ffmpeg
