// A video filter for OBS Studio. See docs/hosts.md.
#include <graphics/vec4.h>
#include <obs-module.h>

#include <algorithm>
#include <atomic>
#include <regex>
#include <utility>

#include "worker.h"

namespace impasto::obs {
namespace {

unsigned gl_name(gs_texture_t* texture) { return *static_cast<unsigned*>(gs_texture_get_obj(texture)); }

/// In each of OBS's frames, it submits the picture that it staged in the frame before, stages the next,
/// and draws the newest result. None of those waits for the GPU or for the model.
class Filter {
 public:
  Filter(obs_data_t* data, obs_source_t* source) : source_(source) { update(data); }
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;

  ~Filter() {
    const GraphicsScope scope;
    gs_texrender_destroy(capture_);
    gs_stagesurface_destroy(stage_);
    gs_texture_destroy(texture_);
  }

  void update(obs_data_t* data) {
    const Settings settings = read_settings(data);
    // The switch may also be among the other options. A mention that turns it off only delays the picture.
    removes_background_ = std::regex_search(settings.setup.options, std::regex("mask[-_]as[-_]alpha"));
    worker_.configure(settings);
  }

  std::string problem() {
    const std::scoped_lock lock(problem_mutex_);
    return problem_;
  }

  void tick(float seconds) {
    seconds_ += seconds;
    // If nothing was rendered since the last tick, the source is hidden, and what was staged grows stale.
    if (std::exchange(is_new_frame_, true)) is_staged_ = false;
  }

  /// OBS may render a source several times in a frame, as for a preview and a projector.
  void render() {
    if (std::exchange(is_new_frame_, false)) exchange_pictures();
    if (texture_ == nullptr) {
      // A background that is to be removed must not go on air while the first result is on its way.
      if (has_failed_ || !removes_background_) obs_source_skip_video_filter(source_);
      return;
    }
    gs_effect_t* effect = obs_get_base_effect(OBS_EFFECT_DEFAULT);
    const bool was_srgb = gs_framebuffer_srgb_enabled();
    gs_enable_framebuffer_srgb(true);
    gs_effect_set_texture_srgb(gs_effect_get_param_by_name(effect, "image"), texture_);
    while (gs_effect_loop(effect, "Draw")) gs_draw_sprite(texture_, 0, 0, 0);
    gs_enable_framebuffer_srgb(was_srgb);
  }

  std::uint32_t width() const { return width_ > 0 ? width_.load() : obs_source_get_base_width(target()); }
  std::uint32_t height() const { return height_ > 0 ? height_.load() : obs_source_get_base_height(target()); }

 private:
  obs_source_t* target() const { return obs_filter_get_target(source_); }

  void exchange_pictures() {
    try {
      if (!is_staged_ || submit()) stage();
      if (result_.try_map() && worker_.take_result(result_)) upload();
    } catch (const std::exception& error) {
      worker_.stop_sharing(error.what());
      frame_.buffer.reset();
      result_.buffer.reset();
      is_staged_ = false;
    }
  }

  /// Returns false if the staged frame has not yet arrived in its buffer.
  bool submit() {
    if (!frame_.try_map()) return false;
    is_staged_ = false;
    frame_.seconds = seconds_;
    if (frame_.buffer || read_back()) worker_.submit(frame_);
    return true;
  }

  bool read_back() {
    std::uint8_t* rows = nullptr;
    std::uint32_t pitch = 0;
    if (!gs_stagesurface_map(stage_, &rows, &pitch)) return false;
    const std::size_t row_bytes = frame_.row_bytes();
    frame_.pixels.resize(row_bytes * frame_.height);
    for (std::size_t y = 0; y < frame_.height; ++y)
      std::copy_n(rows + y * pitch, row_bytes, &frame_.pixels[y * row_bytes]);
    gs_stagesurface_unmap(stage_);
    return true;
  }

  void stage() {
    const std::uint32_t width = obs_source_get_base_width(target());
    const std::uint32_t height = obs_source_get_base_height(target());
    if (capture_ == nullptr) capture_ = gs_texrender_create(GS_RGBA, GS_ZS_NONE);
    gs_texrender_reset(capture_);
    if (!gs_texrender_begin(capture_, width, height)) return show(nullptr);
    const vec4 transparent{};
    gs_clear(GS_CLEAR_COLOR, &transparent, 0, 0);
    gs_ortho(0, static_cast<float>(width), 0, static_cast<float>(height), -100, 100);
    gs_blend_state_push();
    gs_blend_function(GS_BLEND_ONE, GS_BLEND_ZERO);
    obs_source_skip_video_filter(source_);
    gs_blend_state_pop();
    gs_texrender_end(capture_);

    frame_.resize(width, height);
    if (frame_.buffer) {
      hosts::check(impasto_gl_buffer_pack(frame_.buffer.get(), gl_name(gs_texrender_get_texture(capture_))));
      is_staged_ = true;
      return;
    }
    if (stage_ == nullptr || gs_stagesurface_get_width(stage_) != width ||
        gs_stagesurface_get_height(stage_) != height)
      gs_stagesurface_destroy(std::exchange(stage_, gs_stagesurface_create(width, height, GS_RGBA)));
    is_staged_ = stage_ != nullptr;
    if (is_staged_) gs_stage_texture(stage_, gs_texrender_get_texture(capture_));
  }

  void upload() {
    has_failed_ = result_.width == 0;
    if (has_failed_) return show(nullptr);
    if (width_ != result_.width || height_ != result_.height)
      show(gs_texture_create(result_.width, result_.height, GS_RGBA, 1, nullptr, GS_DYNAMIC));
    if (texture_ == nullptr) return;
    if (result_.buffer)
      return hosts::check(impasto_gl_buffer_unpack(result_.buffer.get(), gl_name(texture_)));
    gs_texture_set_image(texture_, result_.pixels.data(), 4 * result_.width, false);
  }

  /// Replaces the texture that is drawn, which may be none.
  void show(gs_texture_t* texture) {
    gs_texture_destroy(std::exchange(texture_, texture));
    width_ = texture != nullptr ? gs_texture_get_width(texture) : 0;
    height_ = texture != nullptr ? gs_texture_get_height(texture) : 0;
  }

  void report(const std::string& problem) {
    if (!problem.empty()) blog(LOG_WARNING, "impasto: %s; the picture is left as it is", problem.c_str());
    {
      const std::scoped_lock lock(problem_mutex_);
      problem_ = problem;
    }
    obs_source_update_properties(source_);
  }

  obs_source_t* source_;
  gs_texrender_t* capture_ = nullptr;
  gs_stagesurf_t* stage_ = nullptr;
  gs_texture_t* texture_ = nullptr;
  std::atomic<std::uint32_t> width_ = 0;  ///< These are the texture's sides, which any thread may ask for.
  std::atomic<std::uint32_t> height_ = 0;
  std::atomic<bool> removes_background_ = false;
  bool has_failed_ = false;  ///< Whether the worker's latest answer was a failure.
  bool is_new_frame_ = false;
  bool is_staged_ = false;
  double seconds_ = 0;
  Picture frame_;
  Picture result_;
  std::mutex problem_mutex_;
  std::string problem_;
  Worker worker_{
      [this](const std::string& problem) { report(problem); }};  ///< It is the first to be destroyed.
};

Filter& filter_at(void* data) { return *static_cast<Filter*>(data); }

}  // namespace
}  // namespace impasto::obs

#pragma GCC visibility push(default)

OBS_DECLARE_MODULE()

bool obs_module_load() {
  using namespace impasto::obs;
  const obs_source_info info{
      .id = "impasto_filter",
      .type = OBS_SOURCE_TYPE_FILTER,
      .output_flags = OBS_SOURCE_VIDEO | OBS_SOURCE_SRGB,
      .get_name = [](void*) { return "Impasto"; },
      .create = [](obs_data_t* data, obs_source_t* source) -> void* { return new Filter(data, source); },
      .destroy = [](void* filter) { delete &filter_at(filter); },
      .get_width = [](void* filter) { return filter_at(filter).width(); },
      .get_height = [](void* filter) { return filter_at(filter).height(); },
      .get_defaults = set_defaults,
      .get_properties =
          [](void* filter) { return make_properties(filter != nullptr ? filter_at(filter).problem() : ""); },
      .update = [](void* filter, obs_data_t* data) { filter_at(filter).update(data); },
      .video_tick = [](void* filter, float seconds) { filter_at(filter).tick(seconds); },
      .video_render = [](void* filter, gs_effect_t*) { filter_at(filter).render(); }};
  obs_register_source(&info);
  return true;
}

#pragma GCC visibility pop
