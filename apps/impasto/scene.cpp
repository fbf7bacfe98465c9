// `impasto scene`: simulates a scene, and writes its last frame as a mesh or a picture, or all frames as a
// video.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "device.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "platform/console.h"
#include "progress.h"
#include "protected_files.h"
#include "run.h"
#include "scenes.h"
#include "text.h"

namespace impasto::cli {
namespace {

constexpr int kFrameRate = 30;

/// The model of `--effect`, with its options.
struct PostProcess {
  Model model;
  Options options;
};

class SceneExporter {
 public:
  SceneExporter(const SceneCommand& command, std::optional<PostProcess> effect)
      : command_(command),
        queue_(open_device(command.engine, Work::TrainingOrScenes)),
        size_(command.scene.size.value_or(Size{1280, 720})),
        scene_(std::visit([](const Scene& any) { return any; }, make_scene(command.scene, queue_, notes_))) {
    if (!effect) return;
    Options& given = effect->options;
    given.effects.edges |= is_trained_on_edges(effect->model);
    given.frames.steady = true;
    settings_ = given.effects.settings;
    effect_.emplace(given.styled(effect->model), queue_, given.effects, given.frames, given.session);
  }

  void write_mesh() {
    run_to_the_end();
    const Mesh mesh = scene_.mesh();
    if (mesh.positions.empty()) throw Error("the scene is empty, so nothing was written");
    impasto::write_mesh(command_.output, mesh);
    log_summary(fmt::format("{} vertices and {} triangles", mesh.positions.size(), mesh.triangles.size()));
  }

  void write_picture() {
    const Camera camera = scene_.orbit(command_.turns.value_or(0), size_);
    run_to_the_end();
    const Rendering rendering = scene_.render(camera, size_);
    Tensor pixels = effect_ ? Tensor(DataType::UInt8, PixelFormat().planes(result_size())[0])
                            : queue_.read(rendering.colour);
    if (effect_) apply_effect(rendering, Texture::of(pixels));
    std::ranges::copy(impasto::write_picture(command_.output, {pixels}, command_.video.quality),
                      std::back_inserter(notes_));
    log_summary(to_string(result_size()));
  }

  void write_video() {
    Rendering rendering = render();  // This rendering only gives the first frame its motion vectors.
    VideoOptions options = command_.video;
    options.threads = command_.engine.threads;
    VideoWriter writer(queue_, command_.output, result_size(), kFrameRate, options);
    Interpolator interpolator(queue_);
    const DevicePicture result(queue_.device(), {}, result_size());
    const DevicePicture between(queue_.device(), {}, result_size());
    catch_interruptions();
    do {
      // Of the frames that the model skips, only the last is rendered, as the reference for the motion
      // vectors.
      const int gap = frames_ == 0 ? 1 : std::min(command_.video.every, command_.frame_count - frames_);
      for (int left = gap; left > 0; --left) {
        advance();
        if (left <= 2) rendering = render();
      }
      if (effect_) apply_effect(rendering, result.texture);
      if (command_.video.every > 1) {
        interpolator.mark(rendering.guides(), gap);
        interpolator.add(result.texture);
      }
      for (int i = 1; i < gap; ++i) {
        interpolator.draw(static_cast<double>(i) / gap, between.texture);
        writer.write(between.texture);
      }
      writer.write(effect_ ? result.texture : rendering.texture());
    } while (frames_ < command_.frame_count && interruption() == 0);
    if (interruption() != 0) {
      const std::string file = writer.finish_early().file.string();
      log_message(fmt::format("interrupted: {} is playable, and holds the first {} frames",
                              file == "-" ? "standard output" : file, frames_));
      throw Exit{128 + interruption()};
    }
    for (const Note& note : writer.finish()) notes_.push_back(note.text);
    log_summary(fmt::format("{} frames of {}", frames_, to_string(result_size())));
  }

 private:
  double progress() const { return static_cast<double>(frames_) / command_.frame_count; }
  Size result_size() const { return effect_ ? effect_->result_for({{}, size_}).size : size_; }
  Rendering render() {
    return scene_.render(scene_.orbit(command_.turns.value_or(0.25) * progress(), size_), size_);
  }

  void advance() {
    const Fence last = queue_.fence();
    scene_.step(Scene::kStepsPerSecond / kFrameRate);
    last.wait();
    bar_.show(frames_, progress());
    ++frames_;
  }

  void run_to_the_end() {
    while (frames_ < command_.frame_count) advance();
  }

  void apply_effect(const Rendering& rendering, const Texture& result) {
    if (const EngineOptions& engine = command_.engine; engine.final_mix) {
      settings_.mix = std::lerp(engine.options.effects.settings.mix, *engine.final_mix,
                                (frames_ - 1.0) / std::max(command_.frame_count - 1, 1));
    }
    settings_.seconds = static_cast<double>(frames_) / kFrameRate;
    effect_->set(settings_);
    effect_->run(rendering.texture(), result);
    effect_notes_ = effect_->prepare(rendering.texture(), result).notes;
  }

  void log_summary(const std::string& what) {
    bar_.clear();
    std::ranges::for_each(notes_, log_message);
    for (const Note& note : effect_notes_) log_message(command_.engine.options.explain(note));
    log_message(fmt::format("wrote {}: {}, in {:.1f} s on {}",
                            command_.output == "-" ? "standard output" : command_.output.string(), what,
                            bar_.seconds(), queue_.device().description()));
  }

  const SceneCommand& command_;
  Queue queue_;
  Size size_;
  std::vector<std::string> notes_;
  Scene scene_;
  std::optional<Effect> effect_;
  EffectSettings settings_;
  std::vector<Note> effect_notes_;
  ProgressBar bar_{"frames"};
  int frames_ = 0;
};

}  // namespace

void execute(const SceneCommand& command) {
  const SceneFlags& scene = command.scene;
  const VideoOptions& video = command.video;
  ProtectedFiles inputs;
  inputs.add_mesh(scene.input);
  inputs.add(scene.obstacles);
  inputs.add_model(scene.depth_model);
  inputs.add_model(command.engine.model);
  std::optional<PostProcess> effect;
  if (!command.engine.model.empty()) {
    const Model model = load_model(command.engine.model);
    effect.emplace(model, options_for(command.engine, model.info()));
    inputs.add_sources(effect->options);
  }
  inputs.check(command.output);
  const bool is_mesh = has_mesh_ending(command.output);
  if (!is_mesh && (!has_picture_ending(command.output) || is_sequence(command.output)))
    return SceneExporter(command, effect).write_video();
  if (!video.codec.empty() || !video.codec_options.empty() || !video.pixel_format.empty() || video.every > 1)
    throw Error("--codec, --codec-option, --pixel-format and --every are for videos");
  if (is_mesh && !command.engine.model.empty()) throw Error("--effect is for pictures and videos");
  if (is_mesh && video.quality) throw Error("--quality is for pictures and videos");
  is_mesh ? check_mesh_output(command.output) : check_picture_output(command.output, video.quality);
  is_mesh ? SceneExporter(command, effect).write_mesh() : SceneExporter(command, effect).write_picture();
}

}  // namespace impasto::cli
