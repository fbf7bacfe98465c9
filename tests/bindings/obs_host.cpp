// Runs the OBS plug-in in libobs, for test_obs.py: obs_host RENDERER PLUGIN PICTURE.raw WIDTH HEIGHT
//
// It shows the RGBA picture as a camera's frame, with the filter on it. Each line of its input is a
// command:
//   {...}   Updates the filter's settings.
//   grab    Prints the source's width and height, and writes its pixels to grabbed.raw.
//   stop    Stops the camera.
//   start   Starts it again.
//   show    Prints the names of the visible properties.
//   frames  Prints how many frames OBS has rendered, and how many of them were late.
#include <graphics/vec4.h>
#include <obs.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

void grab(obs_source_t* source) {
  obs_enter_graphics();
  const std::uint32_t width = obs_source_get_width(source);
  const std::uint32_t height = obs_source_get_height(source);
  gs_texrender_t* target = gs_texrender_create(GS_RGBA, GS_ZS_NONE);
  if (gs_texrender_begin(target, width, height)) {
    const vec4 transparent{};
    gs_clear(GS_CLEAR_COLOR, &transparent, 0, 0);
    gs_ortho(0, static_cast<float>(width), 0, static_cast<float>(height), -100, 100);
    gs_blend_state_push();
    gs_blend_function(GS_BLEND_ONE, GS_BLEND_ZERO);
    obs_source_video_render(source);
    gs_blend_state_pop();
    gs_texrender_end(target);
    gs_stagesurf_t* stage = gs_stagesurface_create(width, height, GS_RGBA);
    gs_stage_texture(stage, gs_texrender_get_texture(target));
    std::uint8_t* rows = nullptr;
    std::uint32_t pitch = 0;
    gs_stagesurface_map(stage, &rows, &pitch);
    std::ofstream file("grabbed.raw", std::ios::binary);
    for (std::size_t y = 0; y < height; ++y)
      file.write(reinterpret_cast<char*>(rows + y * pitch), 4L * width);
    gs_stagesurface_unmap(stage);
    gs_stagesurface_destroy(stage);
  }
  gs_texrender_destroy(target);
  obs_leave_graphics();
  std::cout << width << ' ' << height;
}

void show(obs_source_t* filter) {
  obs_properties_t* properties = obs_source_properties(filter);
  for (obs_property_t* each = obs_properties_first(properties); each != nullptr; obs_property_next(&each)) {
    if (obs_property_visible(each)) std::cout << obs_property_name(each) << ' ';
  }
  obs_properties_destroy(properties);
}

obs_source_t* open_camera() {
  const obs_source_info info{.id = "camera",
                             .output_flags = OBS_SOURCE_ASYNC_VIDEO,
                             .get_name = [](void*) { return "Camera"; },
                             .create = [](obs_data_t*, obs_source_t* source) -> void* { return source; },
                             .destroy = [](void*) {}};
  obs_register_source(&info);
  return obs_source_create("camera", "camera", nullptr, nullptr);
}

/// The camera must be on show already, since OBS drops a frame that it does not render in the frame's tick.
void send_frame(obs_source_t* camera, const char* file, std::uint32_t width, std::uint32_t height) {
  std::ifstream input(file, std::ios::binary);
  std::vector<std::uint8_t> pixels(std::istreambuf_iterator<char>(input), {});
  const obs_source_frame frame{.data = {pixels.data()},
                               .linesize = {4 * width},
                               .width = width,
                               .height = height,
                               .format = VIDEO_FORMAT_RGBA,
                               .full_range = true};
  obs_source_output_video(camera, &frame);
}

}  // namespace

int main(int argc, char** argv) {
  base_set_log_handler(
      [](int /*level*/, const char* format, va_list arguments, void*) {
        std::vfprintf(stderr, format, arguments);
        std::fputc('\n', stderr);
      },
      nullptr);
  if (argc != 6) return 1;
  obs_video_info video{.graphics_module = argv[1],
                       .fps_num = 30,
                       .fps_den = 1,
                       .base_width = 128,
                       .base_height = 96,
                       .output_width = 128,
                       .output_height = 96,
                       .output_format = VIDEO_FORMAT_NV12,
                       .gpu_conversion = true};
  obs_module_t* module = nullptr;
  if (!obs_startup("en-US", nullptr, nullptr) || obs_reset_video(&video) != OBS_VIDEO_SUCCESS ||
      obs_open_module(&module, argv[2], ".") != MODULE_SUCCESS || !obs_init_module(module))
    return 1;
  obs_set_video_levels(300, 1000);

  obs_source_t* camera = open_camera();
  obs_source_t* filter = obs_source_create("impasto_filter", "filter", nullptr, nullptr);
  obs_source_filter_add(camera, filter);
  obs_set_output_source(0, camera);
  const auto start = [&] { send_frame(camera, argv[3], std::atoi(argv[4]), std::atoi(argv[5])); };
  start();
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    if (line == "grab") {
      grab(camera);
    } else if (line == "stop") {
      obs_source_output_video(camera, nullptr);
    } else if (line == "start") {
      start();
    } else if (line == "show") {
      show(filter);
    } else if (line == "frames") {
      std::cout << obs_get_total_frames() << ' ' << obs_get_lagged_frames();
    } else {
      obs_data_t* settings = obs_data_create_from_json(line.c_str());
      obs_source_update(filter, settings);
      obs_data_release(settings);
    }
  }
  obs_set_output_source(0, nullptr);
  obs_source_release(filter);
  obs_source_release(camera);
  obs_shutdown();
}
