#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/metadata.h"
#include "frames/notes.h"
#include "runtime/executor.h"

namespace impasto {
namespace {

/// How much of the opposite edge a model sees in a repeating frame, if its field is the whole picture.
constexpr std::int64_t kWidestWrapBorder = 256;

/// The findings of frames that are done, on their way from any thread to the plan's notes.
class Inbox {
 public:
  void post(const Findings& findings) {
    if (!std::isfinite(findings.mean))
      fail("the model's result holds NaN or infinity; check the range of values that it takes");
    const std::scoped_lock lock(mutex_);
    unread_.push_back(findings);
  }

  std::vector<Findings> collect() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(unread_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Findings> unread_;
};

bool needs_fp32(const PixelFormat& format) {
  return is_real(format.type) ? format.type == DataType::Float32 : bits_of(format) > 10;
}

Layout result_layout(const Anatomy& anatomy, const FrameOptions& options, const PixelFormat& frame) {
  const bool keeps_alpha = options.mask_as_alpha || (anatomy.gives_picture() && has_alpha(frame));
  if (is_yuv(frame))
    return keeps_alpha ? Layout::Yuva : frame.layout == Layout::Yuva ? Layout::Yuv : frame.layout;
  const bool keeps_colours = anatomy.meaning == Meaning::Luma || options.mask_as_alpha;
  const bool is_grey = !options.lut && (keeps_colours ? colours_of(frame) == 1 : anatomy.gives_mask());
  if (is_grey) return keeps_alpha ? Layout::GreyAlpha : Layout::Grey;
  if (frame.layout == Layout::Bgra || (frame.layout == Layout::Rgba && frame.opaque)) return frame.layout;
  return keeps_alpha ? Layout::Rgba : Layout::Rgb;
}

}  // namespace

struct FrameSession::State {
  /// The wrapped model for frames and results of one format.
  struct Current {
    Formats formats;
    std::vector<Tensor> extra_pictures;
    std::vector<Measure> measures;
    Arguments first_states;
    std::vector<Note> assumptions;
    std::optional<Note> doubt;
    bool had_damage = false;
    std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  };

  /// The arguments of one frame.
  struct Job {
    Arguments inputs;
    Arguments outputs;
    Tensor measures;
    Arguments new_states;
  };

  State(Model given_model, Queue queue, FrameOptions given_options, const SessionOptions& session)
      : model(std::move(given_model)),
        options(with_metadata(std::move(given_options), model.info())),
        precision(session.precision),
        anatomy(examine(model, options)),
        executor(model, std::move(queue), session) {}

  const Device& device() const { return executor.queue().device(); }

  Fit fit_for(Size picture) {
    if (options.wrap && wrap_border == 0) {
      const std::int64_t field = receptive_field(model, anatomy).side;
      wrap_border =
          field == 0 ? kWidestWrapBorder : field / 2 + std::max<std::int64_t>(anatomy.sizing.multiple, 1);
    }
    const Fit fit = fit_picture(size_probe(model, anatomy), anatomy.sizing, picture, wrap_border);
    if (options.wrap && fit.before == 0) {
      fail("cannot wrap: the model takes only {}x{}, which leaves no room for a border", fit.size.width,
           fit.size.height);
    }
    return fit;
  }

  void wrap_for(const Formats& formats) {
    const Fit fit = fit_for(formats.frame.upright_size());
    auto& inner = Internals::state(model);
    auto [graph, extra_pictures, measures] = wrap_model(inner.graph, anatomy, options, formats, fit);
    const Model wrapped = Internals::make_model(std::move(graph));
    Internals::state(wrapped).weights = inner.weights;
    Internals::state(wrapped).folded.inherit(inner.folded);
    executor.set_model(wrapped);
    executor.set_precision(precision == Precision::Auto && needs_fp32(formats.frame.pixels) ? Precision::Fp32
                                                                                            : precision);

    current = {formats, std::move(extra_pictures), std::move(measures)};
    current->assumptions = explain(model.info(), anatomy, options, formats, fit);
    for (const Recurrence& state : anatomy.states)
      current->first_states.emplace_back(
          Tensor(state.input.type, state.first_shape(fit.size, anatomy.state_scale)));
    states = current->first_states;
    is_plan_stale = true;
  }

  /// Appends what follows the frames' planes, and plans.
  const PlanInfo& prepare(const Formats& formats, Arguments& inputs) {
    if (!current || current->formats != formats) wrap_for(formats);
    inputs.insert(inputs.end(), current->extra_pictures.begin(), current->extra_pictures.end());
    inputs.insert(inputs.end(), states.begin(), states.end());
    const PlanInfo& network = executor.prepare(inputs);
    update_plan(network);
    return network;
  }

  void update_plan(const PlanInfo& network) {
    for (const Findings& findings : current->inbox->collect()) {
      if (!current->doubt && (current->doubt = doubt_range(anatomy, options, findings))) is_plan_stale = true;
      if (findings.had_damage && !std::exchange(current->had_damage, true)) is_plan_stale = true;
    }
    if (!std::exchange(is_plan_stale, false) && planned == executor.plan_count()) return;
    planned = executor.plan_count();
    plan = {network.outputs.front(), current->assumptions, network};
    for (const std::string& text : network.notes) plan.notes.push_back({text});
    if (current->doubt) plan.notes.push_back(*current->doubt);
    if (current->had_damage)
      plan.notes.push_back({"a frame held NaN or infinity, which became black or white"});
  }

  Job make_job(std::span<const Texture> frames, const Texture& result) {
    const int count = anatomy.frame_count();
    if (frames.size() == 1 && !anatomy.neighbours.empty()) fail_for_picture(anatomy.neighbours.front());
    if (frames.size() != 1 && std::ssize(frames) != count)
      fail("the model takes {} frames at once, not {}", count, frames.size());
    const Formats formats{format_of(frames[0]), format_of(result)};
    Job job;
    for (int index = 0; index < count; ++index) {
      const Texture& frame = frames[index % frames.size()];
      if (format_of(frame) != formats.frame)
        fail("the frames that a model takes at once differ in size or format");
      if (frame.slices != 1 || result.slices != 1) fail("a frame is one slice; a Converter takes several");
      append_planes(frame, 0, device(), job.inputs);
    }
    append_planes(result, 0, device(), job.outputs);
    const std::span outputs = std::span(prepare(formats, job.inputs).outputs).subspan(job.outputs.size());

    const TensorInfo& measures = outputs[0];
    const std::shared_ptr<Tensor> memory = mailboxes.take(element_count(measures.shape) * sizeof(float), [&] {
      return std::make_unique<Tensor>(device().host_tensor(measures.type, measures.shape));
    });
    // The queue's copy of this tensor keeps the memory from being used again.
    job.measures = Tensor(measures.type, measures.shape, {memory, memory->bytes().data()});
    job.outputs.emplace_back(job.measures);
    for (const TensorInfo& state : outputs.subspan(1))
      job.outputs.push_back(job.new_states.emplace_back(DeviceTensor(device(), state.type, state.shape)));
    return job;
  }

  void run(Job job) {
    executor.run(job.inputs, job.outputs);
    current->inbox->post({current->measures, job.measures.values<float>()});
    update_plan(executor.prepare(job.inputs));
    states = std::move(job.new_states);
  }

  Fence start(Job job) {
    Fence fence = executor.start(job.inputs, job.outputs);
    Internals::add_check(fence, [inbox = current->inbox, measures = current->measures,
                                 values = job.measures] { inbox->post({measures, values.values<float>()}); });
    states = std::move(job.new_states);
    return fence;
  }

  Model model;
  FrameOptions options;
  Precision precision;
  Anatomy anatomy;
  std::int64_t wrap_border = 0;
  Recycler<Tensor> mailboxes;
  std::optional<Current> current;
  Arguments states;
  FramePlan plan;
  bool is_plan_stale = false;
  std::uint64_t planned = 0;  ///< The executor's plan that `plan` describes.
  Executor executor;
};

FrameSession::FrameSession(Model model, Device device, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), Queue(std::move(device)), std::move(frames), options) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), std::move(frames), options)) {}

FrameSession::FrameSession(FrameSession&& other) noexcept = default;
FrameSession& FrameSession::operator=(FrameSession&& other) noexcept = default;
FrameSession::~FrameSession() = default;

int FrameSession::frame_count() const { return state_->anatomy.frame_count(); }

bool FrameSession::has_state() const { return !state_->anatomy.states.empty(); }

Texture FrameSession::result_for(const Texture& frame) const {
  const FrameOptions& options = state_->options;
  Sizing sizing = state_->anatomy.sizing;
  if (options.scale) {
    constexpr double kLongestSide = 1 << 20;
    const double scale = sizing.scale_x = sizing.scale_y = *options.scale;
    if (!(scale > 0 &&
          scale * static_cast<double>(std::max(frame.size.width, frame.size.height)) <= kLongestSide))
      fail("cannot scale by {}: a result's sides are from 1 to {} pixels", scale, kLongestSide);
  } else if (options.mask_as_alpha) {
    sizing = {};
  }
  Texture result{frame.format,
                 sizing.scaled(format_of(frame).upright_size()),
                 {},
                 frame.memory,
                 1,
                 frame.bottom_up,
                 frame.quarter_turns};
  result.size = result.upright_size();
  result.format.layout = result_layout(state_->anatomy, options, frame.format);
  result.format.opaque = frame.format.opaque && !options.mask_as_alpha;
  return result;
}

const FramePlan& FrameSession::prepare(const Texture& frame, const Texture& result) {
  Arguments inputs;
  for (int index = 0; index < frame_count(); ++index) {
    for (const Shape& shape : frame.format.planes(frame.size))
      inputs.emplace_back(Surface{frame.format.type, shape});
  }
  state_->prepare({format_of(frame), format_of(result)}, inputs);
  return state_->plan;
}

const FramePlan& FrameSession::prepare(const Tensor& frame) {
  const Texture texture = Texture::of(frame);
  return prepare(texture, result_for(texture));
}

Tensor FrameSession::run(const Tensor& frame) {
  const TensorInfo& info = prepare(frame).result;
  Tensor result(info.type, info.shape);
  run(Texture::of(frame), Texture::of(result));
  return result;
}

void FrameSession::run(std::span<const Texture> frames, const Texture& result) {
  state_->run(state_->make_job(frames, result));
}

Fence FrameSession::enqueue(const Tensor& frame, Tensor& result) {
  const Texture texture = Texture::of(frame);
  Texture expected = result_for(texture);
  expected.planes[0].data = result.bytes().data();
  State::Job job = state_->make_job({&texture, 1}, expected);
  // As tensors, the queue keeps them alive.
  std::fill_n(job.inputs.begin(), frame_count(), frame);
  job.outputs[0] = result;
  return state_->start(std::move(job));
}

Fence FrameSession::enqueue(std::span<const Texture> frames, const Texture& result) {
  return state_->start(state_->make_job(frames, result));
}

void FrameSession::reset() {
  if (state_->current) state_->states = state_->current->first_states;
}

std::vector<double> FrameSession::time_steps() { return state_->executor.time_steps(); }

}  // namespace impasto
