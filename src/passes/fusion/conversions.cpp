#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// Whether the step only turns a whole storage from one of these types into the other, each element in its
/// place.
bool converts(const Editor& editor, const Elementwise* map, DataType from, DataType to) {
  if (map == nullptr || !map->formula.is_identity() || map->inputs[0].type != from || map->output.type != to)
    return false;
  View source = map->inputs[0];
  source.storage = map->output.storage;
  return editor.program().is_whole(map->inputs[0]) && same_elements(source, map->output);
}

void redirect(View& view, const View& other) {
  view.storage = other.storage;
  view.type = other.type;
}

void resample_bytes(Editor& editor, StepId step) {
  Resample resample = *editor.get<Resample>(step);
  const StorageId storage = resample.input.storage;
  const std::optional<StepId> before = editor.only_reader(storage) ? editor.writer(storage) : std::nullopt;
  if (!before || !converts(editor, editor.get<Elementwise>(*before), DataType::UInt8, DataType::Float32))
    return;
  redirect(resample.input, editor.get<Elementwise>(*before)->inputs[0]);
  if (!editor.accepts(resample)) return;
  editor.remove(*before);
  editor.replace(step, std::move(resample));
}

}  // namespace

void fuse_conversions(Editor& editor) {
  for (StepId step = 0; step < editor.step_count(); ++step) {
    if (editor.get<Resample>(step) != nullptr) resample_bytes(editor, step);
    if (editor.get<Pad>(step) == nullptr && editor.get<Gather>(step) == nullptr) continue;
    Primitive move = editor.primitive(step);
    View& input = *inputs_of(move)[0];
    View& output = *outputs_of(move)[0];

    const std::optional<StepId> before =
        editor.only_reader(input.storage) ? editor.writer(input.storage) : std::nullopt;
    if (before && converts(editor, editor.get<Elementwise>(*before), DataType::Float16, DataType::Float32)) {
      redirect(input, editor.get<Elementwise>(*before)->inputs[0]);
      editor.remove(*before);
    }
    const std::optional<StepId> after = editor.only_reader(output.storage);
    if (after && converts(editor, editor.get<Elementwise>(*after), DataType::Float32, DataType::Float16)) {
      redirect(output, editor.get<Elementwise>(*after)->output);
      editor.remove(*after);
    }
    editor.replace(step, std::move(move));
  }
}

}  // namespace impasto
