#include "viewer.h"

#include <GLFW/glfw3.h>
#include <fmt/format.h>
#include <imgui.h>

#include <algorithm>
#include <cmath>
#include <future>

#include "capture.h"
#include "impasto/error.h"
#include "messages.h"
#include "panel.h"
#include "picture_view.h"
#include "platform/udp_socket.h"
#include "playback_thread.h"
#include "presets.h"
#include "window.h"

namespace impasto::viewer {
namespace {

namespace fs = std::filesystem;
using Logger = std::function<void(std::string_view)>;

bool has_model_extension(const fs::path& file) {
  std::string extension = file.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::count(std::array{".onnx", ".pict", ".pth", ".pt", ".ckpt", ".safetensors"}, extension) >
         0;
}

class Viewer {
 public:
  Viewer(Settings settings, const Setup& setup, const Device& device, const Source& source, Logger logger)
      : settings_(std::move(settings)),
        presets_(setup.presets),
        device_(device),
        logger_(std::move(logger)),
        window_("Impasto"),
        pictures_(device),
        inference_(settings_, device, pictures_),
        capture_(device),
        is_clean_(setup.is_full_screen && !setup.has_stage),
        compares_(setup.has_model) {
    if (setup.osc_port) {
      socket_.emplace(setup.osc_address, *setup.osc_port);
      show_message(fmt::format("listening for OSC on port {} of {}", socket_->port(), setup.osc_address));
    }
    window_.set_stage(setup.has_stage);
    window_.set_full_screen(setup.is_full_screen);
    if (const auto* scene = std::get_if<LiveScene>(&source)) scene_ = controls_of(*scene);
    const auto* file = std::get_if<fs::path>(&source);
    file != nullptr && file->empty() ? open_pad() : play(source);
  }

  void run() {
    while (window_.is_open()) {
      const Window::Events events = window_.begin_frame();
      window_times_.add(1000 * ImGui::GetIO().DeltaTime);
      for (const Window::Key key : events.keys) attempt([&] { handle_key(key); });
      std::ranges::for_each(events.dropped, std::bind_front(&Viewer::open, this));
      poll_osc();
      poll();
      draw();
      submit_changes();
      window_.end_frame();
    }
    report_captures(/*ends=*/true);
    logger_(fmt::format("a frame took {:.1f} ms in the window and {:.1f} ms in the model; {} were dropped",
                        window_times_.median(), model_times_.median(), inference_.dropped()));
    if (!device_.is_gpu()) return;
    logger_(pictures_.obstacle().empty() ? fmt::format("{} results stayed on the GPU", results_on_gpu_)
                                         : "results passed through host memory: " + pictures_.obstacle());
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

  void handle_key(Window::Key key) {
    if (ImGui::GetIO().WantTextInput) return;
    if (const int number = key.code - GLFW_KEY_0; number >= 1 && number <= 9)
      return key.has_shift ? store_preset(number) : recall_preset(number);
    switch (key.code) {
      case GLFW_KEY_ESCAPE: return window_.is_full_screen() ? toggle_full_screen() : window_.close();
      case GLFW_KEY_Q: return window_.close();
      case GLFW_KEY_F: return toggle_full_screen();
      case GLFW_KEY_H: is_clean_ = !is_clean_; return;
      case GLFW_KEY_W: return window_.set_stage(!window_.has_stage());
      case GLFW_KEY_S:
        return capture_.take_snapshot(result_, shows_pad_ ? std::optional(pad_.pixels()) : std::nullopt);
      case GLFW_KEY_R: return toggle_recording();
      case GLFW_KEY_P: return shows_pad_ ? leave_pad() : open_pad();
      default: break;
    }
    if (shows_pad_) return handle_pad_key(key.code);
    if (key.code == GLFW_KEY_SPACE && playback_) playback_->set_paused(!playback_->is_paused());
    restarts_ |= key.code == GLFW_KEY_N;
  }

  void handle_pad_key(int code) {
    if (code == GLFW_KEY_LEFT_BRACKET) pad_.brush = std::max(pad_.brush - 1, 1.0F);
    if (code == GLFW_KEY_RIGHT_BRACKET) pad_.brush = std::min(pad_.brush + 1, SketchPad::kMaxBrush);
    if (code != GLFW_KEY_C && code != GLFW_KEY_Z) return;
    code == GLFW_KEY_C ? pad_.clear() : pad_.undo();
    submit_pad();
  }

  void toggle_full_screen() {
    window_.set_full_screen(!window_.is_full_screen());
    if (!window_.has_stage()) is_clean_ = window_.is_full_screen();
  }

  void toggle_recording() {
    if (const std::optional<std::string> message = capture_.toggle_recording(result_)) show_message(*message);
  }

  void report_captures(bool ends) {
    for (std::future<std::string>& outcome : capture_.take_outcomes(ends))
      attempt([&] { show_message(outcome.get()); });
  }

  void store_preset(int number) {
    save_preset(presets_, number, current_messages(settings_, scene_));
    show_message(fmt::format("saved preset {} in {}", number, presets_.string()));
  }

  /// A preset may come from another model or scene, so a control that is missing does not stop the others.
  void recall_preset(int number) {
    for (const Message& message : load_preset(presets_, number)) attempt([&] { set_control(message); });
  }

  void set_control(const Message& message) {
    apply_message(message, settings_, scene_);
    (message.address.starts_with("/scene/") ? has_new_scene_ : has_new_settings_) = true;
  }

  void handle_message(const Message& message) {
    // A button sends 1 when it is pressed, and 0 when it is let go.
    const double first = message.numbers.empty() ? 1 : message.numbers[0];
    if (message.address == "/preset") {
      if (first >= 1 && first <= 9) recall_preset(static_cast<int>(first));
    } else if (message.address == "/scene/restart" && !scene_.empty()) {
      restarts_ |= first != 0;
    } else {
      set_control(message);
    }
  }

  void poll_osc() {
    constexpr double kMaxSeconds = 0.005;  // A flood of packets must not freeze the window.
    for (const Clock::time_point start = Clock::now(); socket_ && seconds_since(start) < kMaxSeconds;) {
      const std::optional<std::string> packet = socket_->receive();
      if (!packet) return;
      attempt([&] {
        for (const Message& message : parse_osc(*packet)) attempt([&] { handle_message(message); });
      });
    }
  }

  void submit_changes() {
    if (std::exchange(has_new_settings_, false)) inference_.submit(settings_);
    if (playback_ && std::exchange(has_new_scene_, false)) playback_->set(scene_);
    // A restart comes last, so that it starts with the settings that came with it.
    if (std::exchange(restarts_, false) && playback_) playback_->restart();
  }

  /// Opens a dropped model, picture or video in the background. The current one stays on screen until it is
  /// ready.
  void open(const fs::path& file) {
    if (has_model_extension(file)) {
      model_ = std::async(std::launch::async, [file] { return std::pair(file.string(), Model::load(file)); });
    } else {
      play(file);
    }
  }

  void play(const Source& source) {
    if (playback_) playback_->set_paused(true);
    next_source_ = source;
    next_playback_ = std::make_unique<PlaybackThread>(source, inference_);
  }

  void open_pad() {
    playback_.reset();
    next_playback_.reset();
    shows_pad_ = true;
    submit_pad();
  }

  void leave_pad() {
    if (source_ && !next_playback_) play(*source_);
  }

  void submit_pad() {
    frame_.show(Picture::of(pad_.pixels()));
    inference_.submit(frame_.pixels());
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
    has_new_settings_ = compares_ = true;
    show_message("loaded " + loaded.first);
  }

  void poll_playback() {
    if (next_playback_ && next_playback_->has_started()) {
      playback_ = std::move(next_playback_);
      source_ = next_source_;
      shows_pad_ = false;
      if (!std::holds_alternative<LiveScene>(*source_)) scene_.clear();
      has_new_scene_ = !scene_.empty();
    }
    if (const auto failure = next_playback_ ? next_playback_->take_failure() : std::nullopt) {
      if (!playback_ && !shows_pad_) throw Error(*failure);
      next_playback_.reset();
      if (playback_) playback_->set_paused(false);
      show_message(*failure);
    }
    if (const auto failure = playback_ ? playback_->take_failure() : std::nullopt) show_message(*failure);
  }

  void poll() {
    poll_playback();
    attempt([&] { pictures_.refill(); });
    report_captures(/*ends=*/false);
    if (is_ready(model_)) attempt([&] { use_model(model_.get()); });
    if (const std::optional<std::string> refusal = inference_.take_refusal()) show_message(*refusal);
    if (const std::optional<std::string> failure = inference_.take_failure()) {
      if (result_.is_empty()) throw Error(*failure);
      show_message(*failure);
    }
    const std::optional<Result> latest = inference_.take();
    if (!latest) return;
    if (!shows_pad_) frame_.show(Picture::of(latest->frame));
    result_.show(latest->result);
    capture_.show(result_);
    if (latest->result.buffer) ++results_on_gpu_;
    if (!latest->milliseconds) return;
    model_times_.add(*latest->milliseconds);
    if (compares_) notes_ = latest->notes;
  }

  /// The right button turns and raises a scene's camera, and the wheel zooms.
  void steer_camera(float picture_width) {
    constexpr double kZoomPerNotch = 1.1;
    const ImGuiIO& io = ImGui::GetIO();
    const ImVec2 moved = ImGui::IsMouseDragging(ImGuiMouseButton_Right, 0) ? io.MouseDelta : ImVec2();
    if (scene_.empty() || shows_pad_ || io.MousePos.x > picture_width ||
        (moved.x == 0 && moved.y == 0 && io.MouseWheel == 0))
      return;
    move_camera(scene_, -moved.x / picture_width, moved.y / io.DisplaySize.y,
                std::pow(kZoomPerNotch, io.MouseWheel));
    has_new_scene_ = true;
  }

  void draw() {
    const ImVec2 screen = ImGui::GetIO().DisplaySize;
    const float panel = is_clean_ ? 0 : 20 * ImGui::GetFontSize();
    steer_camera(screen.x - panel);
    if (window_.has_stage()) show_clean(result_, {Window::kStageLeft, 0}, window_.stage_size());
    if (is_clean_ || (!compares_ && !shows_pad_)) show_clean(result_, {0, 0}, {screen.x - panel, screen.y});
    if (is_clean_) return ImGui::SetMouseCursor(ImGuiMouseCursor_None);
    const auto begin = [&](const char* name, float left, float width, ImGuiWindowFlags flags) {
      ImGui::SetNextWindowPos({left, 0});
      ImGui::SetNextWindowSize({width, screen.y});
      ImGui::Begin(name, nullptr,
                   ImGuiWindowFlags_NoTitleBar | ImGuiWindowFlags_NoResize | ImGuiWindowFlags_NoMove | flags);
    };
    begin("pictures", 0, screen.x - panel, ImGuiWindowFlags_NoBackground | ImGuiWindowFlags_NoScrollbar);
    if (!shows_pad_ && compares_) show_split_view(frame_, result_, divider_);
    if (shows_pad_ && show_pad(pad_, frame_, result_)) submit_pad();
    ImGui::End();
    begin("panel", screen.x - panel, panel, 0);
    draw_panel();
    ImGui::End();
  }

  void draw_panel() {
    ImGui::PushTextWrapPos();
    ImGui::PushItemWidth(11 * ImGui::GetFontSize());
    ImGui::TextUnformatted(fs::path(settings_.name).filename().string().c_str());
    ImGui::TextDisabled("%s", device_.description().c_str());
    ImGui::Separator();
    has_new_settings_ |= show_controls(settings_);
    ImGui::Separator();
    if (shows_pad_) {
      ImGui::SliderFloat("brush", &pad_.brush, 1, SketchPad::kMaxBrush, "%.0f", ImGuiSliderFlags_AlwaysClamp);
    } else if (!scene_.empty()) {
      has_new_scene_ |= show_controls(scene_);
      restarts_ |= ImGui::Button("restart");
    }
    window_times_.show("window");
    model_times_.show("model");
    ImGui::ProgressBar(static_cast<float>(inference_.progress()), {-1, ImGui::GetFontSize() / 3}, "");
    ImGui::Text("dropped: %ld", static_cast<long>(inference_.dropped()));
    ImGui::Separator();
    ImGui::TextDisabled(
        shows_pad_       ? "Drag to draw. Right or Shift erases, Z undoes, C clears, and P leads back."
        : scene_.empty() ? "Drag the divider. Space pauses, and P opens the pad."
                         : "The right button and the wheel move the camera. Space pauses, and N restarts.");
    ImGui::TextDisabled(
        "F: full screen. W: stage. H: hide this. S: save. R: record. 1 to 9: presets, which Shift saves.");
    if (const char* status = capture_.status()) ImGui::TextColored({1, 0.3F, 0.3F, 1}, "%s", status);
    for (const Note& note : notes_) ImGui::TextDisabled("%s", note.text.c_str());
    ImGui::TextColored({1, 0.8F, 0.3F, 1}, "%s", message_.c_str());
    ImGui::PopItemWidth();
    ImGui::PopTextWrapPos();
  }

  Settings settings_;
  SceneControls scene_;
  bool has_new_settings_ = false;
  bool has_new_scene_ = false;
  bool restarts_ = false;
  fs::path presets_;
  Device device_;
  Logger logger_;
  Window window_;
  PicturePool pictures_;
  InferenceThread inference_;
  Capture capture_;
  Image frame_;
  Image result_;
  std::unique_ptr<PlaybackThread> playback_;
  std::unique_ptr<PlaybackThread> next_playback_;
  std::optional<Source> source_;  ///< What was last played, to which the pad leads back.
  Source next_source_;
  SketchPad pad_{{256, 256}};
  bool shows_pad_ = false;
  bool is_clean_;  ///< Whether the main window shows nothing but the result.
  bool compares_;
  std::optional<UdpSocket> socket_;
  float divider_ = 0.5F;
  TimingHistory window_times_;
  TimingHistory model_times_;
  std::int64_t results_on_gpu_ = 0;
  std::vector<Note> notes_;
  std::string message_;
  std::future<std::pair<std::string, Model>> model_;
};

}  // namespace

void show(Settings settings, const Setup& setup, const Device& device, const Source& source,
          const Logger& logger) {
  // The inference thread switches styles itself, so they move from the options to the settings.
  for (const auto& [name, model] : std::exchange(settings.options.styles, {}))
    settings.styles.push_back({name, style_of(settings.model, model)});
  if (!settings.styles.empty()) {
    settings.styles.insert(settings.styles.begin(), {settings.name, style_of(settings.model)});
    settings.style = 1;
  }
  Viewer(std::move(settings), setup, device, source, logger).run();
}

}  // namespace impasto::viewer
