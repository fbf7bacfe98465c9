#include <algorithm>

#include "passes/fusion/elementwise.h"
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

bool is_rounded_product(const Elementwise& map) {
  Formula wanted;
  wanted.add(Op::Round, wanted.add(Op::Mul, Term::input(0), Term::input(1)));
  wanted.add(Op::Max, wanted.value(), Term::constant(0));
  wanted.add(Op::Trunc, wanted.add(Op::Min, wanted.value(), Term::constant(255)));
  const auto agree = [](const Instruction& a, const Instruction& b) {
    return a.op == b.op && a.arguments == b.arguments;
  };
  return map.output.type == DataType::UInt8 &&
         std::ranges::equal(map.formula.instructions, wanted.instructions, agree);
}

/// The composite of a post-process, which then makes one pass at the screen's size.
void shade_into_bytes(Editor& editor, StepId step) {
  constexpr std::int64_t kRgba = 4;
  Resample resample = *editor.get<Resample>(step);
  const View both = resample.output;
  const std::vector<StepId> readers = editor.readers(both.storage);
  if (both.shape[Channel] != 2 * kRgba || !editor.is_intermediate(both.storage) || readers.empty() ||
      readers.front() != readers.back())
    return;
  const auto* given = editor.get<Elementwise>(readers[0]);
  if (given == nullptr || !is_rounded_product(*given)) return;
  const Shape shape = sliced(both, Channel, 0, kRgba).shape;
  const View output{given->output.storage, DataType::UInt8, 0, shape, dense_strides(shape)};
  const std::optional<Elementwise> map =
      editor.program().is_whole(output) ? reindexed_as_output(*given, output) : std::nullopt;
  const auto reads = [&](int half) {
    return same_elements(map->inputs[half], sliced(both, Channel, half * kRgba, kRgba));
  };
  if (!map || !reads(0) || !reads(1)) return;
  resample.output = output;
  resample.shades = true;
  if (!editor.accepts(resample)) return;
  editor.remove(readers[0]);
  editor.replace(step, std::move(resample));
}

}  // namespace

void fuse_conversions(Editor& editor) {
  for (StepId step = 0; step < editor.step_count(); ++step) {
    if (editor.get<Resample>(step) != nullptr) {
      resample_bytes(editor, step);
      shade_into_bytes(editor, step);
    }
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
