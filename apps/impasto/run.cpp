// `impasto run`: a picture in, a picture out.
#include <fmt/core.h>

#include <algorithm>

#include "commands.h"
#include "impasto/error.h"
#include "impasto/media.h"
#include "inputs.h"
#include "models.h"
#include "text.h"

namespace impasto::cli {
namespace {

void refuse_to_overwrite(const std::filesystem::path& source, const std::filesystem::path& output) {
  std::error_code either_is_missing;
  if (std::filesystem::equivalent(source, output, either_is_missing)) {
    throw Error(fmt::format("the output {} is also an input; choose another name", output.string()));
  }
}

std::string with_flag(const Note& note) {
  if (note.option.empty()) return note.text;
  std::string flag = note.option == "extra_inputs" ? "set" : note.option;
  std::ranges::replace(flag, '_', '-');
  return fmt::format("{} (--{} changes that)", note.text, flag);
}

std::string size_of_frame(const Tensor& frame) {
  return fmt::format("{}x{}", frame.shape()[1], frame.shape()[0]);
}

bool is_one_colour(const Tensor& frame) {
  const std::span<const std::byte> bytes = frame.bytes();
  const std::size_t pixel = frame.shape()[2] * size_of(frame.type());
  return std::ranges::equal(bytes.subspan(pixel), bytes.first(bytes.size() - pixel));
}

}  // namespace

void execute(const RunCommand& command) {
  const EngineOptions& engine = command.engine;
  const Model model = load_model(engine.model);
  refuse_to_overwrite(command.input, command.output);
  for (const std::string& setting : command.settings) {
    refuse_to_overwrite(parse_assignment(setting, model.info()).value, command.output);
  }
  check_picture_output(command.output);

  FrameOptions options = command.frames;
  options.extra_inputs = read_settings(command.settings, model.info());
  const Device device(engine.device, engine.threads);
  FrameSession session(model, device, options, engine.session);
  const Picture picture = read_picture(command.input);
  const Picture result{session.run(picture.pixels), picture.icc_profile};
  const std::vector<std::string> losses = write_picture(command.output, result);

  // The notes wait until here, so that a failure is the only line.
  const FramePlan& plan = session.prepare(picture.pixels);
  for (const Note& note : plan.notes) tell(with_flag(note));
  if (is_one_colour(result.pixels) && !is_one_colour(picture.pixels))
    tell("the result is all one colour: the model found nothing, or it takes or gives another range");
  for (const std::string& loss : losses) tell(loss);
  tell(fmt::format("wrote {}: {} to {} on {}, {}", command.output.string(), size_of_frame(picture.pixels),
                   size_of_frame(result.pixels), device.description(), name_of(plan.network.precision)));
}

}  // namespace impasto::cli
