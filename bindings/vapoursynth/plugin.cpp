// The VapourSynth filter core.impasto.Run(clip, model, ...). VapourSynth requests frames on many threads and
// in any order, so each request borrows a session from a small pool.
#include <VSConstants4.h>
#include <VapourSynth4.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <set>

#include "impasto/bundled.h"
#include "impasto/error.h"
#include "impasto/options.h"

namespace impasto::bindings {
namespace {

struct Release {
  const VSAPI* api;

  void operator()(VSNode* node) const { api->freeNode(node); }
  void operator()(const VSFrame* frame) const { api->freeFrame(frame); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Reads a `VSMap`, which holds a function's arguments or a frame's properties.
struct MapReader {
  const VSAPI* api;
  const VSMap* map;

  int count(const char* key) const { return api->mapNumElements(map, key); }
  int integer(const char* key, int fallback) const {
    return count(key) > 0 ? api->mapGetIntSaturated(map, key, 0, nullptr) : fallback;
  }
  std::string text(const char* key, const char* fallback = "") const {
    return count(key) > 0 ? api->mapGetData(map, key, 0, nullptr) : fallback;
  }
};

/// Returns VapourSynth's name for the type of an option's argument.
std::string_view argument_type(const OptionInfo& option) {
  switch (option.type) {
    case OptionType::Switch: return "int";
    case OptionType::Choice:
    case OptionType::Text:
    case OptionType::File:
    case OptionType::Model: return "data";
    case OptionType::Models: return "data[]";
    case OptionType::Assignment: return option.form.starts_with("N=") ? "float[]" : "data[]";
    default: return "float[]";
  }
}

Options options_of(const MapReader& arguments) {
  Options options;
  for (int i = 1; i < arguments.count("model"); ++i)
    options.set("then", arguments.api->mapGetData(arguments.map, "model", i, nullptr));
  for (const OptionInfo& option : option_table()) {
    const std::string name(option.name);
    const char* key = name.c_str();
    const int count = arguments.count(key);
    if (count <= 0) continue;
    if (argument_type(option) == "int") {
      options.set(name, std::vector<double>(1, arguments.integer(key, 0)));
    } else if (argument_type(option) == "float[]") {
      const double* numbers = arguments.api->mapGetFloatArray(arguments.map, key, nullptr);
      options.set(name, std::vector(numbers, numbers + count));
    } else {
      for (int i = 0; i < count; ++i)
        options.set(name, arguments.api->mapGetData(arguments.map, key, i, nullptr));
    }
  }
  return options;
}

/// Converts samples from limited range, which is 16..235 in 8 bits, to full range.
template <class Sample>
void expand_range(std::span<Sample> samples) {
  constexpr float kWhite = std::numeric_limits<Sample>::max();
  constexpr float kStep = (kWhite + 1) / 256;
  for (Sample& sample : samples)
    sample = static_cast<Sample>(std::lround(kWhite * std::clamp((sample / kStep - 16) / 219, 0.0F, 1.0F)));
}

/// A clip, such as a mask or a guide, whose frames feed another input of the model or an extra channel.
class SideClip {
 public:
  /// `key` is the name of an input, or the number of a channel.
  SideClip(const VSAPI* api, VSNode* node, std::string key, const ModelInfo& model)
      : api_(api),
        node_(node, {api}),
        info_(*api->getVideoInfo(node)),
        key_(std::move(key)),
        option_(std::ranges::count(model.inputs, key_, &TensorInfo::name) > 0 ? "set" : "channel") {
    if (option_ == "channel" && key_.find_first_not_of("0123456789") != std::string::npos)
      throw Error(fmt::format("the model has no input '{}'", key_));
    const VSVideoFormat& format = info_.format;
    const bool is_supported_type = format.bitsPerSample == 8 * format.bytesPerSample &&
                                   (format.sampleType == stFloat || format.bytesPerSample <= 2);
    if ((format.colorFamily != cfGray && format.colorFamily != cfRGB) || !is_supported_type ||
        info_.width == 0)
      throw Error(fmt::format(
          "the clip for '{}' must be grey or RGB of one size, in 8 or 16 bits, half or float", key_));
  }

  VSNode* node() const { return node_.get(); }
  /// Returns the side clip's frame for output frame `number`. The last frame repeats, so a one-frame clip is
  /// a still mask.
  int frame_for(int number) const { return std::min(number, info_.numFrames - 1); }

  /// Returns the option that feeds the frame's pixels, interleaved. If `frame` is null, they are black.
  NamedOptions::value_type option(const VSFrame* frame) const {
    const VSVideoFormat& format = info_.format;
    const std::size_t bytes = format.bytesPerSample;
    const DataType type = format.sampleType == stFloat ? (bytes == 2 ? DataType::Float16 : DataType::Float32)
                                                       : (bytes == 2 ? DataType::UInt16 : DataType::UInt8);
    Tensor pixels(type, {info_.height, info_.width, format.numPlanes});
    for (int plane = 0; frame != nullptr && plane < format.numPlanes; ++plane) {
      std::byte* to = pixels.bytes().data() + plane * bytes;
      for (int y = 0; y < info_.height; ++y) {
        const std::uint8_t* row = api_->getReadPtr(frame, plane) + y * api_->getStride(frame, plane);
        for (int x = 0; x < info_.width; ++x, to += format.numPlanes * bytes)
          std::memcpy(to, row + x * bytes, bytes);
      }
    }
    const bool is_limited = frame != nullptr && format.sampleType == stInteger &&
                            MapReader{api_, api_->getFramePropertiesRO(frame)}.integer(
                                "_ColorRange", VSC_RANGE_FULL) == VSC_RANGE_LIMITED;
    if (is_limited)
      bytes == 2 ? expand_range(pixels.values<std::uint16_t>()) : expand_range(pixels.values<std::uint8_t>());
    return {option_, Assignment{key_, pixels}};
  }

  bool is_fed_by(const FrameOptions& options) const {
    return options.extra_inputs.contains(key_) ||
           std::ranges::any_of(options.channels,
                               [&](const auto& entry) { return std::to_string(entry.first) == key_; });
  }

 private:
  const VSAPI* api_;
  Owned<VSNode> node_;
  VSVideoInfo info_;
  std::string key_;
  std::string option_;
};

std::vector<SideClip> side_clips_of(const MapReader& arguments, const ModelInfo& model) {
  if (arguments.count("clips") != arguments.count("clip_inputs"))
    throw Error("clip_inputs names the input or the channel for each of clips");
  std::vector<SideClip> clips;
  const VSAPI* api = arguments.api;
  for (int i = 0; i < arguments.count("clips"); ++i)
    clips.emplace_back(api, api->mapGetNode(arguments.map, "clips", i, nullptr),
                       api->mapGetData(arguments.map, "clip_inputs", i, nullptr), model);
  return clips;
}

/// Returns a frame's pixel format. Missing properties take the defaults that video players use.
PixelFormat format_of(const VSVideoInfo& clip, const MapReader& properties) {
  const VSVideoFormat& format = clip.format;
  const bool is_float = format.sampleType == stFloat;
  if (!is_float && format.bytesPerSample > 2) throw Error("integer samples have 8 to 16 bits");
  if (is_float && format.colorFamily == cfYUV)
    throw Error("YUV has integer samples; convert this clip to RGBS or RGBH");
  const int default_range = format.colorFamily == cfYUV ? VSC_RANGE_LIMITED : VSC_RANGE_FULL;
  PixelFormat pixels{
      .layout = format.colorFamily == cfGray  ? Layout::Grey
                : format.colorFamily == cfRGB ? Layout::RgbPlanes
                                              : Layout::Yuv,
      .type = is_float ? (format.bytesPerSample == 2 ? DataType::Float16 : DataType::Float32)
                       : (format.bytesPerSample == 2 ? DataType::UInt16 : DataType::UInt8),
      .bits = is_float ? 0 : format.bitsPerSample,
      .linear = properties.integer("_Transfer", 0) == VSC_TRANSFER_LINEAR,
      .limited = !is_float && properties.integer("_ColorRange", default_range) == VSC_RANGE_LIMITED};
  if (format.colorFamily != cfYUV) return pixels;
  pixels.chroma = {1 << format.subSamplingW, 1 << format.subSamplingH};
  const int siting = properties.integer("_ChromaLocation", VSC_CHROMA_LEFT);
  pixels.siting = siting == VSC_CHROMA_CENTER     ? Siting::Centre
                  : siting == VSC_CHROMA_TOP_LEFT ? Siting::TopLeft
                                                  : Siting::Left;
  switch (const int matrix = properties.integer("_Matrix", VSC_MATRIX_UNSPECIFIED)) {
    case VSC_MATRIX_UNSPECIFIED:
      pixels.matrix = clip.width > 1024 || clip.height > 576 ? Matrix::Bt709 : Matrix::Bt601;
      break;
    case VSC_MATRIX_BT470_BG:
    case VSC_MATRIX_ST170_M: pixels.matrix = Matrix::Bt601; break;
    case VSC_MATRIX_BT709: pixels.matrix = Matrix::Bt709; break;
    case VSC_MATRIX_BT2020_NCL: pixels.matrix = Matrix::Bt2020; break;
    default:
      throw Error(fmt::format("_Matrix {} is not BT.601, 709 or 2020; convert the clip to RGB", matrix));
  }
  return pixels;
}

class SessionPool {
 public:
  void add(Filter effect) { idle_.push_back(std::move(effect)); }

  /// Runs a frame on an idle session, and waits for one if need be. Returns the notes that no earlier frame
  /// has returned.
  std::vector<std::string> run(std::span<const Texture> frames, const NamedOptions& changes,
                               const Texture& result) {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return !idle_.empty(); });
    Filter effect = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    std::exception_ptr failure;
    try {
      if (!changes.empty()) effect.change(changes);
      effect.run(frames, result);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    std::vector<std::string> new_notes;
    for (const Note& note : effect.notes()) {
      if (logged_.insert(note.text).second) new_notes.push_back(effect.options().explain(note));
    }
    idle_.push_back(std::move(effect));
    returned_.notify_one();
    if (failure) std::rethrow_exception(failure);
    return new_notes;
  }

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Filter> idle_;
  std::set<std::string> logged_;
};

class ClipFilter {
 public:
  ClipFilter(const MapReader& arguments, VSCore* core)
      : api_(arguments.api),
        clip_(api_->mapGetNode(arguments.map, "clip", 0, nullptr), {api_}),
        input_info_(*api_->getVideoInfo(clip_.get())) {
    constexpr int kMaxSessions = 64;
    if (input_info_.format.colorFamily == cfUndefined || input_info_.width == 0)
      throw Error("the clip must have one format and one size");
    Options options = options_of(arguments);
    if (options.frames.mask_as_alpha)
      throw Error("a clip has no alpha; without mask_as_alpha, the result is the mask");
    has_square_pixels_ = options.frames.size && options.frames.size->width * options.frames.size->height > 0;
    const Model model = load_model(arguments.text("model"));
    side_clips_ = side_clips_of(arguments, model.info());
    for (const SideClip& side : side_clips_) {
      const auto [name, black] = side.option(nullptr);
      if (side.is_fed_by(options.frames))
        throw Error(
            fmt::format("'{}' is fed twice, by clip_inputs and {}", std::get<Assignment>(black).key, name));
      options.set(name, black);
    }
    const Device device(arguments.text("device", "auto"), arguments.integer("threads", 0));
    if (!device.note().empty()) api_->logMessage(mtWarning, ("impasto: " + device.note()).c_str(), core);
    // On a GPU, three sessions let upload, compute and download overlap.
    const int sessions = arguments.integer("sessions", device.is_gpu() ? 3 : 1);
    if (sessions < 1 || sessions > kMaxSessions)
      throw Error(fmt::format("sessions is from 1 to {}", kMaxSessions));
    for (int i = 0; i < sessions; ++i) {
      Filter effect(model, Queue(device), options);
      if (i == 0) describe_result(effect);
      sessions_.add(std::move(effect));
    }
  }

  const VSVideoInfo& result() const { return result_info_; }

  std::vector<VSFilterDependency> dependencies() const {
    std::vector<VSFilterDependency> all{{clip_.get(), window_ == 1 ? rpStrictSpatial : rpGeneral}};
    for (const SideClip& side : side_clips_) all.push_back({side.node(), rpGeneral});
    return all;
  }

  void request(int number, VSFrameContext* context) const {
    for (int i = 0; i < window_; ++i) api_->requestFrameFilter(neighbour(number, i), clip_.get(), context);
    for (const SideClip& side : side_clips_)
      api_->requestFrameFilter(side.frame_for(number), side.node(), context);
  }

  const VSFrame* make(int number, VSFrameContext* context, VSCore* core) {
    std::vector<Owned<const VSFrame>> frames;
    for (int i = 0; i < window_; ++i)
      frames.emplace_back(api_->getFrameFilter(neighbour(number, i), clip_.get(), context), Release{api_});
    const VSFrame* centre = frames[window_ / 2].get();
    const PixelFormat format = format_of(input_info_, {api_, api_->getFramePropertiesRO(centre)});
    std::vector<Texture> textures;
    for (const auto& frame : frames) textures.push_back(texture_of(frame.get(), format));
    Owned<VSFrame> result(
        api_->newVideoFrame(&result_info_.format, result_info_.width, result_info_.height, centre, core),
        {api_});
    if (has_square_pixels_) {
      for (const char* key : {"_SARNum", "_SARDen"})
        api_->mapSetInt(api_->getFramePropertiesRW(result.get()), key, 1, maReplace);
    }
    if (format.layout == Layout::Yuv) {
      // Tag the matrix, since later filters would otherwise guess it again from the new size.
      VSMap* properties = api_->getFramePropertiesRW(result.get());
      if (MapReader{api_, properties}.integer("_Matrix", VSC_MATRIX_UNSPECIFIED) == VSC_MATRIX_UNSPECIFIED)
        api_->mapSetInt(properties, "_Matrix",
                        format.matrix == Matrix::Bt709 ? VSC_MATRIX_BT709 : VSC_MATRIX_ST170_M, maReplace);
    }
    // Vertical resampling mixes the two fields, so the result can no longer be deinterlaced.
    if (result_info_.height != input_info_.height)
      api_->mapSetInt(api_->getFramePropertiesRW(result.get()), "_FieldBased", VSC_FIELD_PROGRESSIVE,
                      maReplace);
    NamedOptions changes;
    for (const SideClip& side : side_clips_) {
      const Owned<const VSFrame> frame(api_->getFrameFilter(side.frame_for(number), side.node(), context),
                                       {api_});
      changes.push_back(side.option(frame.get()));
    }
    for (const std::string& note : sessions_.run(textures, changes, texture_of(result.get(), format)))
      api_->logMessage(mtInformation, ("impasto: " + note).c_str(), core);
    return result.release();
  }

 private:
  void describe_result(const Filter& effect) {
    if (effect.has_state())
      throw Error(
          "feedback, smooth, steady and recurrent models remember earlier frames, which needs them in order; "
          "pipe the clip through impasto run");
    window_ = effect.frame_count();
    const std::unique_ptr<VSMap, decltype(api_->freeMap)> no_properties(api_->createMap(), api_->freeMap);
    const Size size = effect
                          .result_for({format_of(input_info_, {api_, no_properties.get()}),
                                       {input_info_.width, input_info_.height}})
                          .size;
    result_info_ = input_info_;
    result_info_.width = static_cast<int>(size.width);
    result_info_.height = static_cast<int>(size.height);
    if (result_info_.width % (1 << input_info_.format.subSamplingW) != 0 ||
        result_info_.height % (1 << input_info_.format.subSamplingH) != 0)
      throw Error(fmt::format("a result of {}x{} does not suit the clip's subsampling; change the scale",
                              size.width, size.height));
  }

  int neighbour(int number, int index) const {
    return std::clamp(number + index - window_ / 2, 0, input_info_.numFrames - 1);
  }

  template <class Frame>
  Texture texture_of(Frame* frame, const PixelFormat& format) const {
    Texture texture{format, {api_->getFrameWidth(frame, 0), api_->getFrameHeight(frame, 0)}};
    for (int plane = 0; plane < input_info_.format.numPlanes; ++plane) {
      if constexpr (std::is_const_v<Frame>) {
        texture.planes[plane].data = const_cast<std::uint8_t*>(api_->getReadPtr(frame, plane));
      } else {
        texture.planes[plane].data = api_->getWritePtr(frame, plane);
      }
      texture.planes[plane].pitch = api_->getStride(frame, plane);
    }
    return texture;
  }

  const VSAPI* api_;
  Owned<VSNode> clip_;
  VSVideoInfo input_info_;
  VSVideoInfo result_info_{};
  bool has_square_pixels_ = false;  ///< Whether both sides of the option `size` are given.
  int window_ = 1;
  std::vector<SideClip> side_clips_;
  SessionPool sessions_;
};

std::string message_of(const std::exception& error) { return fmt::format("impasto: {}", error.what()); }

const VSFrame* VS_CC get_frame(int number, int reason, void* instance, void** /*state*/,
                               VSFrameContext* context, VSCore* core, const VSAPI* api) try {
  ClipFilter& filter = *static_cast<ClipFilter*>(instance);
  if (reason == arInitial) filter.request(number, context);
  return reason == arAllFramesReady ? filter.make(number, context, core) : nullptr;
} catch (const std::exception& error) {
  api->setFilterError(message_of(error).c_str(), context);
  return nullptr;
}

void VS_CC free_filter(void* instance, VSCore* /*core*/, const VSAPI* /*api*/) {
  delete static_cast<ClipFilter*>(instance);
}

void VS_CC create_filter(const VSMap* in, VSMap* out, void* /*data*/, VSCore* core, const VSAPI* api) try {
  auto* filter = new ClipFilter({api, in}, core);
  const std::vector<VSFilterDependency> dependencies = filter->dependencies();
  api->createVideoFilter(out, "Run", &filter->result(), get_frame, free_filter, fmParallel,
                         dependencies.data(), static_cast<int>(dependencies.size()), filter, core);
} catch (const std::exception& error) {
  api->mapSetError(out, message_of(error).c_str());
}

std::string signature() {
  std::string text = "clip:vnode;model:data[];device:data:opt;threads:int:opt;sessions:int:opt;";
  for (const OptionInfo& option : option_table())
    text += fmt::format("{}:{}:opt;", option.name, argument_type(option));
  return text + "clips:vnode[]:opt;clip_inputs:data[]:opt;";
}

}  // namespace
}  // namespace impasto::bindings

// NOLINTNEXTLINE(readability-identifier-naming)
VS_EXTERNAL_API(void) VapourSynthPluginInit2(VSPlugin* plugin, const VSPLUGINAPI* api) {
  using namespace impasto::bindings;
  api->configPlugin("impasto.engine", "impasto", "Runs image-to-image ONNX networks", VS_MAKE_VERSION(0, 1),
                    VS_MAKE_VERSION(4, 0), 0, plugin);
  api->registerFunction("Run", signature().c_str(), "clip:vnode;", create_filter, nullptr, plugin);
}
