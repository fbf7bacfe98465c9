#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/derived_model.h"
#include "frames/detection/behaviour.h"
#include "frames/detection/detect.h"
#include "frames/notes.h"
#include "frames/result_check.h"
#include "frames/spare_channels.h"
#include "runtime/executor.h"

namespace impasto {
namespace {

/// The findings of frames that are done, on their way from any thread to the plan's notes.
class Inbox {
 public:
  explicit Inbox(ResultCheck check) : check_(std::move(check)) {}

  const ResultCheck& check() const { return check_; }

  void post(const Findings& findings) {
    check_.require_sound(findings);
    const std::scoped_lock lock(mutex_);
    unread_.push_back(findings);
  }

  std::vector<Findings> collect() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(unread_, {});
  }

 private:
  ResultCheck check_;
  std::mutex mutex_;
  std::vector<Findings> unread_;
};

bool needs_fp32(const PixelFormat& format) {
  return is_float(format.type) ? format.type == DataType::Float32 : bits_of(format) > 10;
}

/// Tells whether the result has an alpha even if the frame has none.
bool cuts_out(const Anatomy& anatomy, const FrameOptions& options) {
  return options.mask_as_alpha || (anatomy.gives_alpha() && !anatomy.takes_alpha());
}

/// `stays_grey` is for a grey frame whose model adds no colour.
Layout result_layout(const Anatomy& anatomy, const FrameOptions& options, const PixelFormat& frame,
                     bool stays_grey) {
  const bool keeps_alpha = cuts_out(anatomy, options) || (anatomy.gives_picture() && has_alpha(frame));
  if (is_yuv(frame))
    return keeps_alpha ? Layout::Yuva : frame.layout == Layout::Yuva ? Layout::Yuv : frame.layout;
  const bool keeps_colours = anatomy.meaning == Meaning::Luma || options.mask_as_alpha || stays_grey;
  const bool is_grey = !options.lut && (keeps_colours ? colours_of(frame) == 1 : anatomy.gives_mask());
  if (is_grey) return keeps_alpha ? Layout::GreyAlpha : Layout::Grey;
  if (frame.layout == Layout::Bgra || (frame.layout == Layout::Rgba && frame.opaque)) return frame.layout;
  return keeps_alpha ? Layout::Rgba : frame.layout == Layout::RgbPlanes ? frame.layout : Layout::Rgb;
}

}  // namespace

struct FrameSession::State {
  /// The wrapped model for frames and results of one format.
  struct Current {
    Formats formats;
    Placement placement;
    std::shared_ptr<Inbox> inbox;
    Arguments other_inputs;
    Arguments first_states;
    std::vector<Measure> measures;
    std::vector<Note> assumptions;
    std::optional<Note> doubt;
    bool had_damage = false;
    /// Once a frame has been launched. From then on the states stay where they are, since a graph may hold
    /// their addresses.
    std::optional<DeviceTensor> unread_measures;
  };

  /// The arguments of one frame.
  struct Job {
    Arguments inputs;
    Arguments outputs;
    Tensor measures;
    Arguments new_states;
  };

  State(Model given_model, Queue queue, FrameOptions given_options, const SessionOptions& session,
        std::shared_ptr<Stage> given_stage)
      : stage(std::move(given_stage)),
        model(std::move(given_model)),
        options(with_metadata(std::move(given_options), model.info())),
        precision(session.precision),
        anatomy(understand(model, options, queue.device())),
        subject(model, anatomy, options, queue.device()),
        executor(model, std::move(queue), session) {
    for (const ExtraInput& extra : anatomy.extras) {
      if (extra.is_missing()) fail_for_picture(extra.name);
    }
    spare_channels(anatomy, options);  // Refuses those that are missing.
  }

  const Device& device() const { return executor.queue().device(); }

  bool stays_grey(const PixelFormat& frame) {
    if (colours_of(frame) != 1 || anatomy.meaning != Meaning::Colour || (stage && stage->replaces_frame()))
      return false;
    if (!adds_colour) adds_colour = detection::adds_colour(subject);
    return !*adds_colour;
  }

  Size seen_size(const Formats& formats) const {
    const Size size = formats.frame.upright_size();
    return stage ? stage->seen_size(anatomy, size) : size;
  }

  void wrap_for(const Formats& formats, const Placement& placement) {
    auto [graph, other_inputs, first_states, measures, other_weights, tiling] =
        wrap_model(Internals::state(model).graph, {anatomy, options, formats, placement, stage.get()});
    const Model wrapped = derived_model(model, graph);
    Internals::state(wrapped).blended = tiling;
    if (!other_weights.empty()) {
      for (const auto& [name, tensor] : other_weights) graph.constants[name] = tensor;
      Internals::state(wrapped).other = derived_model(model, std::move(graph));
    }
    executor.set_model(wrapped);
    executor.set_precision(precision == Precision::Auto && needs_fp32(formats.frame.pixels) ? Precision::Fp32
                                                                                            : precision);

    const ResultCheck check(anatomy, options, formats.frame.pixels, stage && stage->has_state());
    current = {formats,
               placement,
               std::make_shared<Inbox>(check),
               std::move(other_inputs),
               std::move(first_states),
               std::move(measures)};
    current->assumptions = explain(model.info(), anatomy, options, formats, placement);
    if (const Size seen = seen_size(formats); seen != formats.frame.upright_size())
      current->assumptions.push_back(
          {fmt::format("the model sees the picture at {}x{}", seen.width, seen.height), "seen_size"});
    states = current->first_states;
    is_plan_stale = true;
  }

  /// Appends what follows the frames' planes, and plans.
  const PlanInfo& prepare(const Formats& formats, Arguments& inputs) {
    if (!current || current->formats != formats) wrap_for(formats, placer.place(seen_size(formats)));
    std::exception_ptr first_shortage;
    for (const std::size_t planes = inputs.size();; inputs.resize(planes)) {
      inputs.insert(inputs.end(), current->other_inputs.begin(), current->other_inputs.end());
      inputs.insert(inputs.end(), states.begin(), states.end());
      try {
        const PlanInfo& network = executor.prepare(inputs);
        update_plan(network);
        return network;
      } catch (const DoesNotFit& shortage) {
        if (!first_shortage) first_shortage = std::current_exception();
        const std::optional<Placement> smaller = placer.place_smaller(
            seen_size(formats), current->placement,
            static_cast<double>(shortage.available_bytes) / static_cast<double>(shortage.needed_bytes));
        if (!smaller) {
          current.reset();
          std::rethrow_exception(first_shortage);
        }
        wrap_for(formats, *smaller);
      }
    }
  }

  void update_plan(const PlanInfo& network) {
    for (const Findings& findings : current->inbox->collect()) {
      if (!current->doubt && (current->doubt = current->inbox->check().remark(findings)))
        is_plan_stale = true;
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

  /// The queue's copy of this tensor keeps the memory from being used again.
  Tensor mailbox_for(const TensorInfo& measures) {
    const std::shared_ptr<Tensor> memory = mailboxes.take(element_count(measures.shape) * sizeof(float), [&] {
      return std::make_unique<Tensor>(device().host_tensor(measures.type, measures.shape));
    });
    return {measures.type, measures.shape, {memory, memory->bytes().data()}};
  }

  Job make_job(std::span<const Texture> frames, const Texture& result, bool is_launched = false) {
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

    job.outputs.push_back(is_launched && current->unread_measures ? Argument(*current->unread_measures)
                                                                  : job.measures = mailbox_for(outputs[0]));
    if (current->unread_measures) job.new_states = states;
    for (const TensorInfo& state : outputs.subspan(1 + job.new_states.size()))
      job.new_states.emplace_back(DeviceTensor(device(), state.type, state.shape));
    job.outputs.insert(job.outputs.end(), job.new_states.begin(), job.new_states.end());
    return job;
  }

  void run(Job job) {
    executor.run(job.inputs, job.outputs);
    current->inbox->post({current->measures, job.measures.values<float>()});
    update_plan(executor.prepare(job.inputs));
    states = std::move(job.new_states);
  }

  Fence enqueue(Job job) {
    const Fence fence = executor.start(job.inputs, job.outputs);
    return conclude(std::move(job), fence);
  }

  Fence conclude(Job job, Fence fence) {
    Internals::add_check(fence, [inbox = current->inbox, measures = current->measures,
                                 values = job.measures] { inbox->post({measures, values.values<float>()}); });
    states = std::move(job.new_states);
    return fence;
  }

  void launch(const Texture& frame, const Texture& result) {
    Job job = make_job({&frame, 1}, result, true);
    if (current->unread_measures) return executor.launch(job.inputs, job.outputs);
    // A first frame gives the states their places, and the shapes that the lasting plan is for.
    const DeviceTensor measures(device(), job.measures.type(), job.measures.shape());
    enqueue(std::move(job));
    current->unread_measures = measures;
    make_job({&frame, 1}, result, true);
  }

  bool advance(const SliceLimit& limit) const {
    Slicer* slicer = executor.slicer();
    if (slicer == nullptr) fail("no frame is under way; start one first");
    slicer->advance(limit);
    return slicer->is_done();
  }

  void reset() {
    if (!current) return;
    if (!current->unread_measures) return void(states = current->first_states);
    for (const Argument& state : states)
      executor.queue().write(std::get<DeviceTensor>(state), Tensor(type_of(state), shape_of(state)));
  }

  std::shared_ptr<Stage> stage;  ///< May be null.
  Model model;
  FrameOptions options;
  Precision precision;
  Anatomy anatomy;
  detection::Subject subject;
  Placer placer{subject};
  std::optional<bool> adds_colour;  ///< It is found when the first grey frame comes.
  MemoryPool<Tensor> mailboxes;
  std::optional<Current> current;
  Arguments states;
  std::optional<Job> sliced;
  FramePlan plan;
  bool is_plan_stale = false;
  std::uint64_t planned = 0;  ///< The executor's plan that `plan` describes.
  Executor executor;
};

FrameSession::FrameSession(Model model, Device device, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), Queue(std::move(device)), std::move(frames), options) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options)
    : FrameSession(std::move(model), std::move(queue), std::move(frames), options, nullptr) {}

FrameSession::FrameSession(Model model, Queue queue, FrameOptions frames, SessionOptions options,
                           std::shared_ptr<Stage> stage)
    : state_(std::make_unique<State>(std::move(model), std::move(queue), std::move(frames), options,
                                     std::move(stage))) {}

FrameSession::FrameSession(FrameSession&& other) noexcept = default;
FrameSession& FrameSession::operator=(FrameSession&& other) noexcept = default;
FrameSession::~FrameSession() = default;

int FrameSession::frame_count() const { return state_->anatomy.frame_count(); }

bool FrameSession::has_state() const {
  const Anatomy& anatomy = state_->anatomy;
  return !anatomy.states.empty() || (anatomy.meaning == Meaning::Depth && state_->options.steady) ||
         (state_->stage && state_->stage->has_state());
}

Texture FrameSession::result_for(const Texture& frame) const {
  const FrameOptions& options = state_->options;
  Sizing sizing = state_->anatomy.sizing;
  if (options.scale) {
    constexpr double kLongestSide = 1 << 20;
    const double scale = sizing.scale_x = sizing.scale_y = *options.scale;
    if (!(scale > 0 &&
          scale * static_cast<double>(std::max(frame.size.width, frame.size.height)) <= kLongestSide))
      fail("cannot scale by {}: a result's sides are from 1 to {} pixels", scale, kLongestSide);
  } else if (options.mask_as_alpha || state_->anatomy.meaning == Meaning::LabChroma) {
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
  result.format.layout =
      result_layout(state_->anatomy, options, frame.format, state_->stays_grey(frame.format));
  result.format.opaque = frame.format.opaque && !cuts_out(state_->anatomy, options);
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
  return state_->enqueue(std::move(job));
}

Fence FrameSession::enqueue(std::span<const Texture> frames, const Texture& result) {
  return state_->enqueue(state_->make_job(frames, result));
}

void FrameSession::launch(const Texture& frame, const Texture& result) { state_->launch(frame, result); }

Fence FrameSession::start(std::span<const Texture> frames, const Texture& result) {
  return state_->executor.begin_slices(state_->sliced.emplace(state_->make_job(frames, result)).inputs);
}

bool FrameSession::advance(double milliseconds) {
  if (!(milliseconds >= 0)) fail("a budget cannot be {} ms", milliseconds);
  return state_->advance({.milliseconds = milliseconds});
}

bool FrameSession::advance_to(double progress) {
  if (std::isnan(progress)) fail("a progress cannot be NaN");
  return state_->advance({.progress = progress});
}

bool FrameSession::step() { return state_->advance({.is_one_step = true}); }

double FrameSession::progress() const {
  const Slicer* slicer = state_->executor.slicer();
  return slicer != nullptr ? slicer->progress() : 1;
}

Fence FrameSession::finish() {
  state_->advance({});
  State::Job job = *std::exchange(state_->sliced, std::nullopt);
  const Fence fence = state_->executor.end_slices(job.outputs);
  return state_->conclude(std::move(job), fence);
}

void FrameSession::reset() { state_->reset(); }

void FrameSession::set_mix(double share) { state_->executor.set_mix(share); }

std::vector<double> FrameSession::time_steps() { return state_->executor.time_steps(); }

}  // namespace impasto
