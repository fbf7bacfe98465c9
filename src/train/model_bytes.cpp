#include "train/model_bytes.h"

#include "base/text.h"
#include "formats/onnx_writer.h"
#include "formats/pict.h"
#include "impasto/trainer.h"
#include "platform/files.h"
#include "runtime/internals.h"

namespace impasto {

bool train::has_pict_ending(const std::filesystem::path& file) {
  return lower_case(utf8(file.extension())) == ".pict";
}

std::string train::model_bytes(const std::filesystem::path& file, const Model& model) {
  const Graph& graph = Internals::state(model).graph;
  return has_pict_ending(file) ? write_pict(graph) : write_onnx(graph);
}

void write_model(const std::filesystem::path& file, const Model& model) {
  const std::string bytes = train::model_bytes(file, model);
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(bytes)));
  output.commit();
}

}  // namespace impasto
