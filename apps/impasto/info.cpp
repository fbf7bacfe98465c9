// `impasto info`: what a model takes, gives and costs.
#include <fmt/core.h>

#include <algorithm>

#include "commands.h"
#include "impasto/error.h"
#include "inputs.h"
#include "models.h"
#include "text.h"

namespace impasto::cli {
namespace {

void print_row(std::string_view label, std::string_view text) {
  fmt::print("{:<13} {}\n", label, printable(text));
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
  constexpr int kLongestValue = 200;
  print_row("format", fmt::format("ONNX opset {}{}{}", info.opset, info.producer.empty() ? "" : ", from ",
                                  info.producer));
  print_row("weights", std::to_string(info.parameter_count));
  for (const TensorInfo& input : info.inputs) print_row("input", declaration(input));
  for (const TensorInfo& output : info.outputs) print_row("output", declaration(output));
  for (const auto& [key, value] : info.metadata) {
    print_row("metadata", fmt::format("{} = {:.{}}", key, value, kLongestValue));
  }
  for (const std::string& feature : info.unsupported) print_row("unsupported", feature);
}

/// Gives a size that the model takes.
Size print_traits(const Model& model, const NamedTensors& given) {
  const Size declared = declared_size(model.info());
  try {
    const FrameTraits traits = frame_traits(model, {.extra_inputs = given});
    const std::int64_t multiple = traits.size_multiple;
    print_row("takes", traits.takes);
    print_row("gives", traits.gives);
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
    return size_taken(traits, declared);
  } catch (const Error& error) {
    print_row("pictures", fmt::format("no, since {}", error.what()));
    return declared;
  }
}

void print_plan(const PlanInfo& plan, Size size) {
  double flops = 0;
  for (const StepInfo& step : plan.steps) flops += step.flops;
  print_row("cost", fmt::format("{:.2f} GFLOP in {} steps at {}x{}", flops / 1e9, plan.steps.size(),
                                size.width, size.height));
  print_row("memory", fmt::format("{:.1f} MB in {}", plan.arena_bytes / kMegabyte, name_of(plan.precision)));
  if (plan.tiles > 0) print_row("tiles", std::to_string(plan.tiles));
  for (const std::string& note : plan.notes) print_row("note", note);
}

}  // namespace

void execute(const InfoCommand& command) {
  const EngineOptions& engine = command.engine;
  const ModelInfo info = inspect_model(engine.model);
  if (!info.unsupported.empty()) return print_file(info);

  const Model model = load_model(engine.model);
  const NamedTensors given = read_settings(command.settings, info);
  const Device device(engine.device, engine.threads);
  Session session(model, device, engine.session);
  print_file(info);
  const Size size = command.size.value_or(print_traits(model, given));
  print_row("device", device.description());
  try {
    print_plan(session.prepare(sample_inputs(info, size, given, Pictures::Black)), size);
  } catch (const Error& error) {
    print_row("cost", fmt::format("unknown at {}x{}, since {}", size.width, size.height, error.what()));
  }
}

}  // namespace impasto::cli
