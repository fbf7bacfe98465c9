#include "viewer.h"

#include <GLFW/glfw3.h>
#include <fmt/format.h>
#include <imgui.h>

#include <algorithm>
#include <future>

#include "feed.h"
#include "impasto/error.h"
#include "impasto/media.h"
#include "panel.h"
#include "picture_view.h"

namespace impasto::viewer {
namespace {

namespace fs = std::filesystem;
using Teller = std::function<void(std::string_view)>;

template <class T>
bool is_ready(const std::future<T>& future) {
  return future.valid() && future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool has_model_ending(const fs::path& file) {
  std::string ending = file.extension().string();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending == ".onnx" || ending == ".pict";
}

/// Under the first free name, in the current folder.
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
  Viewer(Settings settings, const Device& device, const Source& source, Teller tell)
      : settings_(std::move(settings)),
        device_name_(device.description()),
        tell_(std::move(tell)),
        inference_(settings_, device),
        window_("Impasto") {
    const auto* file = std::get_if<fs::path>(&source);
    file != nullptr && file->empty() ? open_pad()
                                     : void(next_feed_ = std::make_unique<Feed>(source, inference_));
  }

  void run() {
    while (window_.is_open()) {
      const Window::Events events = window_.begin_frame();
      window_times_.add(1000 * ImGui::GetIO().DeltaTime);
      std::ranges::for_each(events.keys, std::bind_front(&Viewer::press, this));
      std::ranges::for_each(events.dropped, std::bind_front(&Viewer::open, this));
      collect();
      draw();
      window_.end_frame();
    }
    if (snapshot_.valid()) attempt([&] { say(snapshot_.get()); });
    tell_(fmt::format("a frame took {:.1f} ms in the window and {:.1f} ms in the model; {} were dropped",
                      window_times_.median(), model_times_.median(), inference_.dropped()));
  }

 private:
  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      say(error.what());
    }
  }

  void say(const std::string& text) {
    if (std::exchange(message_, text) != text) tell_(text);
  }

  void press(int key) {
    if (ImGui::GetIO().WantTextInput) return;
    if (key == GLFW_KEY_ESCAPE || key == GLFW_KEY_Q) window_.close();
    if (key == GLFW_KEY_S && !result_.is_empty() && !snapshot_.valid())
      snapshot_ = std::async(std::launch::async, save_snapshot, result_.frame());
    if (key == GLFW_KEY_SPACE && feed_) feed_->set_paused(!feed_->is_paused());
    if (key == GLFW_KEY_P && !pad_) open_pad();
    if (key == GLFW_KEY_C && pad_) {
      pad_->clear();
      give_pad();
    }
  }

  /// What is shown stays until the new file has been read.
  void open(const fs::path& file) {
    if (has_model_ending(file)) {
      model_ = std::async(std::launch::async, [file] { return std::pair(file.string(), Model::load(file)); });
    } else {
      next_feed_ = std::make_unique<Feed>(file, inference_);
      if (feed_) feed_->set_paused(true);
    }
  }

  void open_pad() {
    constexpr Size kCanvas{256, 256};
    feed_.reset();
    next_feed_.reset();
    pad_.emplace(kCanvas);
    give_pad();
  }

  void give_pad() {
    frame_.show(pad_->pixels());
    inference_.give(frame_.frame());
  }

  /// The old model's own options would not suit it.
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
                 .plan = settings_.plan + 1};
    inference_.give(settings_);
    say("loaded " + loaded.first);
  }

  void collect_feeds() {
    if (next_feed_ && next_feed_->has_started()) {
      feed_ = std::move(next_feed_);
      pad_.reset();
    }
    if (const auto failure = next_feed_ ? next_feed_->take_failure() : std::nullopt) {
      if (!feed_ && !pad_) throw Error(*failure);
      next_feed_.reset();
      if (feed_) feed_->set_paused(false);
      say(*failure);
    }
    if (const auto failure = feed_ ? feed_->take_failure() : std::nullopt) say(*failure);
  }

  void collect() {
    collect_feeds();
    if (is_ready(snapshot_)) attempt([&] { say(snapshot_.get()); });
    if (is_ready(model_)) attempt([&] { use_model(model_.get()); });
    if (const std::optional<std::string> failure = inference_.take_failure()) {
      if (result_.is_empty()) throw Error(*failure);
      say(*failure);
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
    begin("stage", 0, screen.x - panel, ImGuiWindowFlags_NoBackground | ImGuiWindowFlags_NoScrollbar);
    if (!pad_) show_divided(frame_, result_, divider_);
    if (pad_ && show_pad(*pad_, frame_, result_)) give_pad();
    ImGui::End();
    begin("panel", screen.x - panel, panel, 0);
    draw_panel();
    ImGui::End();
  }

  void draw_panel() {
    ImGui::PushTextWrapPos();
    ImGui::PushItemWidth(11 * ImGui::GetFontSize());
    ImGui::TextUnformatted(fs::path(settings_.name).filename().c_str());
    ImGui::TextDisabled("%s", device_name_.c_str());
    ImGui::Separator();
    if (show_controls(settings_)) inference_.give(settings_);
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
  Teller tell_;
  InferenceThread inference_;
  Window window_;
  Image frame_;
  Image result_;
  std::unique_ptr<Feed> feed_;
  std::unique_ptr<Feed> next_feed_;
  std::optional<Pad> pad_;
  float divider_ = 0.5F;
  Timeline window_times_;
  Timeline model_times_;
  std::vector<Note> notes_;
  std::string message_;
  std::future<std::string> snapshot_;
  std::future<std::pair<std::string, Model>> model_;
};

}  // namespace

void show(Settings settings, const Device& device, const Source& source, const Teller& tell) {
  // The thread switches between the styles itself, and so takes none from the options.
  for (const auto& [name, model] : std::exchange(settings.options.styles, {}))
    settings.styles.push_back({name, style_of(settings.model, model)});
  if (!settings.styles.empty()) {
    settings.styles.insert(settings.styles.begin(), {settings.name, style_of(settings.model)});
    settings.style = 1;
  }
  Viewer(std::move(settings), device, source, tell).run();
}

}  // namespace impasto::viewer
