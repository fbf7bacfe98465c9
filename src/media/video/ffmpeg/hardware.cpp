#include "media/video/ffmpeg/hardware.h"

#include "backends/codec_interop.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "runtime/internals.h"

namespace impasto::video::ffmpeg {
namespace {

/// FFmpeg's structure for the device's API starts with these, and its own header needs that API's headers.
struct NativeHandles {
  void* context;
  void* stream;
};

AVHWDeviceContext& context_of(const AVBufferRef& device) {
  return *reinterpret_cast<AVHWDeviceContext*>(device.data);
}

NativeHandles& handles_of(const AVBufferRef& device) {
  return *static_cast<NativeHandles*>(context_of(device).hwctx);
}

bool supports_device(const AVCodec& codec, AVHWDeviceType type) {
  for (int i = 0; const AVCodecHWConfig* config = avcodec_get_hw_config(&codec, i); ++i) {
    if (config->device_type == type) return true;
  }
  return false;
}

}  // namespace

BufferRef share_device(const Device& device, const AVCodec& codec) {
  const auto* interop = dynamic_cast<const CodecInterop*>(&Internals::backend(device));
  if (interop == nullptr) return nullptr;
  const AVHWDeviceType type = av_hwdevice_find_type_by_name(interop->codec_api().c_str());
  if (!supports_device(codec, type)) return nullptr;
  BufferRef shared = owned(av_hwdevice_ctx_alloc(type));
  const std::shared_ptr<void> stream = interop->make_priority_stream();
  handles_of(*shared) = {interop->native_context(), stream.get()};
  context_of(*shared).user_opaque = new std::shared_ptr(stream);
  context_of(*shared).free = [](AVHWDeviceContext* ended) {
    delete static_cast<std::shared_ptr<void>*>(ended->user_opaque);
  };
  return av_hwdevice_ctx_init(shared.get()) >= 0 ? std::move(shared) : nullptr;
}

void* native_stream_of(const AVBufferRef& device) { return handles_of(device).stream; }

AVPixelFormat opaque_format(const AVBufferRef& device) {
  return av_get_pix_fmt(av_hwdevice_get_type_name(context_of(device).type));
}

AVPixelFormat stored_format(int format, const AVBufferRef* hardware_frames) {
  return hardware_frames != nullptr ? reinterpret_cast<AVHWFramesContext*>(hardware_frames->data)->sw_format
                                    : static_cast<AVPixelFormat>(format);
}

void take_device_frames(AVCodecContext& encoder, const Device& device) {
  const BufferRef shared = share_device(device, *encoder.codec);
  if (!shared || !texture_format(encoder.pix_fmt)) return;
  BufferRef pool = owned(av_hwframe_ctx_alloc(shared.get()));
  auto& frames = *reinterpret_cast<AVHWFramesContext*>(pool->data);
  frames.format = opaque_format(*shared);
  frames.sw_format = encoder.pix_fmt;
  frames.width = encoder.width;
  frames.height = encoder.height;
  if (av_hwframe_ctx_init(pool.get()) < 0) return;
  encoder.pix_fmt = frames.format;
  encoder.hw_frames_ctx = pool.release();
}

Frame allocate_device_frame(AVBufferRef& hardware_frames, const Texture& like) {
  FramePtr picture = owned(av_frame_alloc());
  check(av_hwframe_get_buffer(&hardware_frames, picture.get(), 0));
  Frame frame{like};
  frame.texture.memory = Memory::Device;
  point_at(frame.texture, *picture);
  frame.memory = std::move(picture);
  return frame;
}

}  // namespace impasto::video::ffmpeg
