#include "media/video/part_runner.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "frames/model_chain.h"
#include "frames/texture.h"

namespace impasto::video {
namespace {

class FilteredSource final : public FilterSource {
 public:
  FilteredSource(std::unique_ptr<Source> source, PartRunner& runner, const Clock& clock, bool keeps_originals)
      : FilterSource(std::move(source)),
        runner_(runner),
        clock_(clock),
        keeps_originals_(keeps_originals),
        windows_(this->source(), runner.effect().frame_count()) {}

  std::optional<Frame> read(const std::stop_token& stop) override {
    const FrameWindow window = windows_.next(stop);
    if (window.empty() || stop.stop_requested()) return std::nullopt;
    Frame result = runner_.run_to_intermediate(window, clock_);
    if (keeps_originals_ && !result.original) result.original = std::make_shared<Frame>(centre_of(window));
    return result;
  }

 private:
  PartRunner& runner_;
  Clock clock_;
  bool keeps_originals_;
  FrameWindowReader windows_;
};

}  // namespace

PartRunner::PartRunner(const ChainPart& part, RunnerContext& context)
    : part_(part), context_(&context), queue_(context.device) {
  SessionOptions session = context.session;
  if (part.role == ChainPart::Role::Conversion) session.precision = Precision::Fp32;
  for_model(part.first_model, [&] {
    effect_.emplace(part.model, queue_, part.has_effects() ? context.video.effects : EffectOptions(),
                    part.options, session);
  });
}

EffectSettings PartRunner::settings_for(const Frame& frame, const Clock& clock) const {
  const VideoOptions& options = context_->video;
  EffectSettings settings = options.effects.settings;
  settings.seconds += clock.seconds_at(frame.pts);
  if (options.final_mix) {
    const double last =
        clock.duration_seconds.value() - static_cast<double>(frame.duration) * clock.time_base.value();
    settings.mix = std::lerp(settings.mix, *options.final_mix,
                             last > 0 ? std::clamp(clock.seconds_at(frame.pts) / last, 0.0, 1.0) : 0);
  }
  return settings;
}

void PartRunner::run(const FrameWindow& window, const Texture& result, const Clock& clock) {
  const Frame& centre = centre_of(window);
  std::vector<Texture> textures;
  textures.reserve(window.size());
  // A stream may change size or format midway. The centre frame then replaces neighbours that differ from it.
  for (const Frame& frame : window)
    textures.push_back(format_of(frame.texture) == format_of(centre.texture) ? frame.texture
                                                                             : centre.texture);
  if (part_.has_effects()) effect_->set(settings_for(centre, clock));
  if (const std::optional<double> budget = context_->video.budget) {
    effect_->start(textures, result);
    while (!effect_->advance(*budget)) queue_.fence().wait();
    effect_->finish().wait();
  } else {
    effect_->run(textures, result);
  }
  if (part_.role == ChainPart::Role::Conversion) return;
  const FramePlan& plan = effect_->prepare(centre.texture, result);
  for (const Note& note : plan.notes) {
    const auto [text, option] = about_model(part_.first_model, note);
    context_->notes.add(text, option);
  }
  context_->precision = plan.network.precision;
}

Texture PartRunner::intermediate_for(const Texture& frame) const {
  Texture result = effect_->result_for(frame);
  const PixelFormat own = result.format;
  // Halves keep the later models in fp16 where the source's depth allows that.
  const bool is_deep = is_float(own.type) ? own.type == DataType::Float32 : bits_of(own) > 10;
  const bool is_grey = colours_of(own) == 1;
  result.format = {.layout = has_alpha(own) ? (is_grey ? Layout::GreyAlpha : Layout::Rgba)
                                            : (is_grey ? Layout::Grey : Layout::Rgb),
                   .type = is_deep ? DataType::Float32 : DataType::Float16,
                   .linear = own.linear,
                   .matrix = own.matrix,
                   .premultiplied = own.premultiplied};
  result.memory = Memory::Device;
  return result;
}

Frame PartRunner::run_to_intermediate(const FrameWindow& window, const Clock& clock) {
  Frame result = centre_of(window);
  result.texture = intermediate_for(result.texture);
  const auto pixels = std::make_shared<DeviceTensor>(context_->device, result.texture.format.type,
                                                     result.texture.format.planes(result.texture.size)[0]);
  result.texture.planes[0].data = pixels->data();
  result.memory = pixels;
  run(window, result.texture, clock);
  return result;
}

std::unique_ptr<Source> filtered(std::unique_ptr<Source> source, PartRunner& runner, const Clock& clock,
                                 bool keeps_originals) {
  return std::make_unique<FilteredSource>(std::move(source), runner, clock, keeps_originals);
}

}  // namespace impasto::video
