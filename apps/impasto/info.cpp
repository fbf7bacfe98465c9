// `impasto info`: prints a model's inputs, outputs, compute cost and memory use.
#include <fmt/format.h>

#include <optional>

#include "commands.h"
#include "device.h"
#include "impasto/error.h"
#include "impasto/estimate.h"
#include "inputs.h"
#include "models.h"
#include "platform/console.h"
#include "run.h"
#include "text.h"

namespace impasto::cli {
namespace {

void print_row(std::string_view label, std::string_view text) {
  write_text(stdout, fmt::format("{:<13} {}\n", label, printable(text)));
}

std::string declaration(const TensorInfo& tensor) {
  std::string extents;
  for (const std::int64_t extent : tensor.shape) {
    extents +=
        (extents.empty() ? "" : ", ") + (extent == TensorInfo::kAnySize ? "?" : std::to_string(extent));
  }
  return fmt::format("'{}' {} [{}]", tensor.name, name_of(tensor.type), tensor.has_shape ? extents : "...");
}

void print_file(const ModelInfo& info) {
  constexpr int kMaxValueLength = 200;
  print_row("format", fmt::format("ONNX opset {}{}{}", info.opset, info.producer.empty() ? "" : ", from ",
                                  info.producer));
  print_row("weights", std::to_string(info.parameter_count));
  for (const TensorInfo& input : info.inputs) print_row("input", declaration(input));
  for (const TensorInfo& output : info.outputs) print_row("output", declaration(output));
  for (const auto& [key, value] : info.metadata) {
    print_row("metadata", fmt::format("{} = {:.{}}", key, value, kMaxValueLength));
  }
  for (const std::string& feature : info.unsupported) print_row("unsupported", feature);
}

/// Prints and returns the model's frame traits. Returns nullopt if it is not an image-to-image model.
std::optional<FrameTraits> print_traits(const Model& model, const NamedTensors& given) {
  try {
    NamedTensors needed = given;
    FrameTraits traits = find_traits(model, needed);
    const std::int64_t multiple = traits.size_multiple;
    print_row("takes", traits.takes);
    for (const auto& [name, black] : needed) {
      if (!given.contains(name)) print_row("needs", fmt::format("a second picture at '{}'", name));
    }
    print_row("gives", traits.gives);
    print_row("values", traits.values);
    print_row("scale", fmt::format("{:g}", traits.scale));
    if (multiple == 0) {
      print_row("fixed size", fmt::format("{}x{}", traits.width, traits.height));
    } else {
      print_row("size multiple", std::to_string(multiple));
    }
    const std::int64_t field = traits.receptive_field;
    print_row("sees",
              field == 0 ? "the whole picture"
                         : fmt::format("{0}x{0} pixels{1}", field,
                                       traits.has_statistics ? ", and statistics of the whole picture" : ""));
    if (traits.has_state) print_row("state", "it remembers earlier frames");
    return traits;
  } catch (const Error& error) {
    print_row("pictures", fmt::format("no, since {}", error.what()));
    return {};
  }
}

void print_plan(const PlanInfo& plan, std::string_view size) {
  double flops = 0;
  for (const StepInfo& step : plan.steps) flops += step.flops;
  print_row("cost", fmt::format("{:.2f} GFLOP in {} steps at {}", flops / 1e9, plan.steps.size(), size));
  print_row("memory", fmt::format("{:.1f} MB in {}", plan.arena_bytes / kMegabyte, name_of(plan.precision)));
  if (plan.tiles > 0) print_row("tiles", std::to_string(plan.tiles));
  for (const std::string& note : plan.notes) print_row("note", note);
}

/// Prints the FLOPs and memory of a plan. It first tries the bare network, at `size` and then at the padded
/// size. It falls back to a `FrameSession`, which alone can infer the shapes of all recurrent state and can
/// blend tiles.
void print_cost(const Model& model, const Device& device, const SessionOptions& options, Size size,
                const std::optional<FrameTraits>& traits, NamedTensors given) {
  const auto estimate = [&](const NamedTensors& inputs) {
    return estimate_plan(model, device, inputs, options);
  };
  std::vector<Size> sizes{size};
  if (traits && !traits->has_state && supported_size(*traits, size) != size)
    sizes.push_back(supported_size(*traits, size));
  for (const Size tried : sizes) {
    const bool is_padded = tried != size && traits->size_multiple > 0;
    try {
      return print_plan(plan_samples(estimate, model.info(), tried, given),
                        (is_padded ? to_string(size) + ", padded to " : "") + to_string(tried));
    } catch (const Error&) {
      if (!traits) throw;
    }
  }
  FrameSession frames(model, device, {.extra_inputs = given}, options);
  const auto plan = frames.prepare(Tensor(DataType::UInt8, {size.height, size.width, 3}));
  print_plan(plan.network, to_string(size));
}

/// Loads a model. If the model uses unsupported features, it prints a description and returns nullopt.
std::optional<Model> load_or_describe(const std::string& name) {
  try {
    return load_model(name);
  } catch (const Error&) {
    const ModelInfo info = inspect_model(name);
    if (info.unsupported.empty()) throw;
    print_file(info);
    return {};
  }
}

}  // namespace

void execute(const InfoCommand& command) {
  const EngineOptions& engine = command.engine;
  const std::optional<Model> model = load_or_describe(engine.model);
  if (!model) return;

  const NamedTensors given = options_for(command.engine, model->info()).frames.extra_inputs;
  const Device device = open_device(engine);
  // Creating a session rejects invalid options before anything is printed.
  const Session unused(*model, device, engine.options.session);
  print_file(model->info());
  const std::optional<FrameTraits> traits = print_traits(*model, given);
  const Size declared = declared_size(model->info());
  const Size size = command.size.value_or(traits ? supported_size(*traits, declared) : declared);
  print_row("device", device.description());
  try {
    print_cost(*model, device, engine.options.session, size, traits, given);
  } catch (const Error& error) {
    print_row("cost", fmt::format("unknown at {}, since {}", to_string(size), error.what()));
  }
}

}  // namespace impasto::cli
