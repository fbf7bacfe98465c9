#include "viewer.h"

#include <GLFW/glfw3.h>
#include <fmt/format.h>
#include <imgui.h>

#include <algorithm>
#include <future>

#include "impasto/error.h"
#include "impasto/media.h"
#include "panel.h"
#include "picture_view.h"
#include "playback_thread.h"

namespace impasto::viewer {
namespace {

namespace fs = std::filesystem;
using Logger = std::function<void(std::string_view)>;

template <class T>
bool is_ready(const std::future<T>& future) {
  return future.valid() && future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool has_model_extension(const fs::path& file) {
  std::string extension = file.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension == ".onnx" || extension == ".pict";
}

/// Saves a PNG file under the first unused name in the current folder, and returns a message for the user.
std::string save_snapshot(const Tensor& pixels) {
  for (int number = 1;; ++number) {
    const std::string name = fmt::format("impasto-{:03}.png", number);
    if (fs::exists(name)) continue;
    write_picture(name, {pixels});
    return "wrote " + name;
  }
}

class Viewer {
 public:
  Viewer(Settings settings, const Device& device, const Source& source, Logger logger)
      : settings_(std::move(settings)),
        device_name_(device.description()),
        logger_(std::move(logger)),
        inference_(settings_, device),
        window_("Impasto") {
    const auto* file = std::get_if<fs::path>(&source);
    file != nullptr && file->empty()
        ? open_pad()
        : void(next_playback_ = std::make_unique<PlaybackThread>(source, inference_));
  }

  void run() {
    while (window_.is_open()) {
      const Window::Events events = window_.begin_frame();
      window_times_.add(1000 * ImGui::GetIO().DeltaTime);
      std::ranges::for_each(events.keys, std::bind_front(&Viewer::handle_key, this));
      std::ranges::for_each(events.dropped, std::bind_front(&Viewer::open, this));
      poll();
      draw();
      window_.end_frame();
    }
    if (snapshot_.valid()) attempt([&] { show_message(snapshot_.get()); });
    logger_(fmt::format("a frame took {:.1f} ms in the window and {:.1f} ms in the model; {} were dropped",
                        window_times_.median(), model_times_.median(), inference_.dropped()));
  }

 private:
  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      show_message(error.what());
    }
  }

  void show_message(const std::string& text) {
    if (std::exchange(message_, text) != text) logger_(text);
  }

  void handle_key(int key) {
    if (ImGui::GetIO().WantTextInput) return;
    if (key == GLFW_KEY_ESCAPE || key == GLFW_KEY_Q) window_.close();
    if (key == GLFW_KEY_S && !result_.is_empty() && !snapshot_.valid())
      snapshot_ = std::async(std::launch::async, save_snapshot, result_.frame());
    if (key == GLFW_KEY_SPACE && playback_) playback_->set_paused(!playback_->is_paused());
    if (key == GLFW_KEY_P && !pad_) open_pad();
    if (key == GLFW_KEY_C && pad_) {
      pad_->clear();
      submit_pad();
    }
  }

  /// Opens a dropped model, picture or video in the background. The current one stays on screen until it is
  /// ready.
  void open(const fs::path& file) {
    if (has_model_extension(file)) {
      model_ = std::async(std::launch::async, [file] { return std::pair(file.string(), Model::load(file)); });
    } else {
      next_playback_ = std::make_unique<PlaybackThread>(file, inference_);
      if (playback_) playback_->set_paused(true);
    }
  }

  void open_pad() {
    constexpr Size kCanvas{256, 256};
    playback_.reset();
    next_playback_.reset();
    pad_.emplace(kCanvas);
    submit_pad();
  }

  void submit_pad() {
    frame_.show(pad_->pixels());
    inference_.submit(frame_.frame());
  }

  /// Switches to a new model. Only the session options and the effects carry over, since the others describe
  /// the old model.
  void use_model(const std::pair<std::string, Model>& loaded) {
    Options options;
    options.session = settings_.options.session;
    options.effects = settings_.options.effects;
    options.effects.blend.reset();
    settings_ = {.name = loaded.first,
                 .model = loaded.second,
                 .options = options,
                 .budget = settings_.budget,
                 .in_between = settings_.in_between,
                 .plan_version = settings_.plan_version + 1};
    inference_.submit(settings_);
    show_message("loaded " + loaded.first);
  }

  void poll_playback() {
    if (next_playback_ && next_playback_->has_started()) {
      playback_ = std::move(next_playback_);
      pad_.reset();
    }
    if (const auto failure = next_playback_ ? next_playback_->take_failure() : std::nullopt) {
      if (!playback_ && !pad_) throw Error(*failure);
      next_playback_.reset();
      if (playback_) playback_->set_paused(false);
      show_message(*failure);
    }
    if (const auto failure = playback_ ? playback_->take_failure() : std::nullopt) show_message(*failure);
  }

  void poll() {
    poll_playback();
    if (is_ready(snapshot_)) attempt([&] { show_message(snapshot_.get()); });
    if (is_ready(model_)) attempt([&] { use_model(model_.get()); });
    if (const std::optional<std::string> failure = inference_.take_failure()) {
      if (result_.is_empty()) throw Error(*failure);
      show_message(*failure);
    }
    const std::optional<Result> latest = inference_.take();
    if (!latest) return;
    if (!pad_) frame_.show(latest->frame);
    result_.show(latest->result);
    if (!latest->milliseconds) return;
    model_times_.add(*latest->milliseconds);
    notes_ = latest->notes;
  }

  void draw() {
    const ImVec2 screen = ImGui::GetIO().DisplaySize;
    const float panel = 20 * ImGui::GetFontSize();
    const auto begin = [&](const char* name, float left, float width, ImGuiWindowFlags flags) {
      ImGui::SetNextWindowPos({left, 0});
      ImGui::SetNextWindowSize({width, screen.y});
      ImGui::Begin(name, nullptr,
                   ImGuiWindowFlags_NoTitleBar | ImGuiWindowFlags_NoResize | ImGuiWindowFlags_NoMove | flags);
    };
    begin("pictures", 0, screen.x - panel, ImGuiWindowFlags_NoBackground | ImGuiWindowFlags_NoScrollbar);
    if (!pad_) show_split_view(frame_, result_, divider_);
    if (pad_ && show_pad(*pad_, frame_, result_)) submit_pad();
    ImGui::End();
    begin("panel", screen.x - panel, panel, 0);
    draw_panel();
    ImGui::End();
  }

  void draw_panel() {
    ImGui::PushTextWrapPos();
    ImGui::PushItemWidth(11 * ImGui::GetFontSize());
    ImGui::TextUnformatted(fs::path(settings_.name).filename().string().c_str());
    ImGui::TextDisabled("%s", device_name_.c_str());
    ImGui::Separator();
    if (show_controls(settings_)) inference_.submit(settings_);
    ImGui::Separator();
    window_times_.show("window");
    model_times_.show("model");
    ImGui::ProgressBar(static_cast<float>(inference_.progress()), {-1, ImGui::GetFontSize() / 3}, "");
    ImGui::Text("dropped: %ld", static_cast<long>(inference_.dropped()));
    ImGui::Separator();
    ImGui::TextDisabled(pad_ ? "Drag to draw. Right or Shift erases, and C clears."
                             : "Drag the divider. Space pauses, and P opens the pad.");
    ImGui::TextDisabled("S saves the result. Drop a picture, a clip or a model here.");
    for (const Note& note : notes_) ImGui::TextDisabled("%s", note.text.c_str());
    ImGui::TextColored({1, 0.8F, 0.3F, 1}, "%s", message_.c_str());
    ImGui::PopItemWidth();
    ImGui::PopTextWrapPos();
  }

  Settings settings_;
  std::string device_name_;
  Logger logger_;
  InferenceThread inference_;
  Window window_;
  Image frame_;
  Image result_;
  std::unique_ptr<PlaybackThread> playback_;
  std::unique_ptr<PlaybackThread> next_playback_;
  std::optional<SketchPad> pad_;
  float divider_ = 0.5F;
  TimingHistory window_times_;
  TimingHistory model_times_;
  std::vector<Note> notes_;
  std::string message_;
  std::future<std::string> snapshot_;
  std::future<std::pair<std::string, Model>> model_;
};

}  // namespace

void show(Settings settings, const Device& device, const Source& source, const Logger& logger) {
  // The inference thread switches styles itself, so they move from the options to the settings.
  for (const auto& [name, model] : std::exchange(settings.options.styles, {}))
    settings.styles.push_back({name, style_of(settings.model, model)});
  if (!settings.styles.empty()) {
    settings.styles.insert(settings.styles.begin(), {settings.name, style_of(settings.model)});
    settings.style = 1;
  }
  Viewer(std::move(settings), device, source, logger).run();
}

}  // namespace impasto::viewer
