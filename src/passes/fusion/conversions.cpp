// Fuses type conversions into the pads, gathers and resampling steps next to them.

#include <algorithm>

#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// Whether the step only converts a whole storage from the type `from` to `to`, with the same layout.
bool converts(const Rewriter& rewriter, const Elementwise* map, DataType from, DataType to) {
  if (map == nullptr || !map->expr.is_identity() || map->inputs[0].type != from || map->output.type != to)
    return false;
  View source = map->inputs[0];
  source.storage = map->output.storage;
  return rewriter.program().is_whole(map->inputs[0]) && same_elements(source, map->output);
}

void redirect(View& view, const View& other) {
  view.storage = other.storage;
  view.type = other.type;
}

void resample_bytes(Rewriter& rewriter, StepId step) {
  Resample resample = *rewriter.get<Resample>(step);
  const StorageId storage = resample.input.storage;
  const std::optional<StepId> before =
      rewriter.only_reader(storage) ? rewriter.writer(storage) : std::nullopt;
  if (!before || !converts(rewriter, rewriter.get<Elementwise>(*before), DataType::UInt8, DataType::Float32))
    return;
  redirect(resample.input, rewriter.get<Elementwise>(*before)->inputs[0]);
  if (!rewriter.accepts(resample)) return;
  rewriter.remove(*before);
  rewriter.replace(step, std::move(resample));
}

/// Fuses `impasto.Shade` into the resampling before it, so that a post-process makes only one pass at screen
/// resolution.
void shade_into_bytes(Rewriter& rewriter, StepId step) {
  constexpr std::int64_t kRgba = 4;
  Resample resample = *rewriter.get<Resample>(step);
  const View both = resample.output;
  const std::vector<StepId> readers = rewriter.readers(both.storage);
  if (both.shape[Channel] != 2 * kRgba || !rewriter.is_intermediate(both.storage) || readers.empty() ||
      readers.front() != readers.back())
    return;
  const auto* given = rewriter.get<Elementwise>(readers[0]);
  if (given == nullptr || given->output.type != DataType::UInt8 || given->expr != shading_expr()) return;
  const Shape shape = sliced(both, Channel, 0, kRgba).shape;
  const View output{given->output.storage, DataType::UInt8, 0, shape, dense_strides(shape)};
  const std::optional<Elementwise> map =
      rewriter.program().is_whole(output) ? reindexed_as_output(*given, output) : std::nullopt;
  const auto reads = [&](int half) {
    return same_elements(map->inputs[half], sliced(both, Channel, half * kRgba, kRgba));
  };
  if (!map || !reads(0) || !reads(1)) return;
  resample.output = output;
  resample.shades = true;
  if (!rewriter.accepts(resample)) return;
  rewriter.remove(readers[0]);
  rewriter.replace(step, std::move(resample));
}

}  // namespace

void fuse_conversions(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    if (rewriter.get<Resample>(step) != nullptr) {
      resample_bytes(rewriter, step);
      shade_into_bytes(rewriter, step);
    }
    if (rewriter.get<Pad>(step) == nullptr && rewriter.get<Gather>(step) == nullptr) continue;
    Primitive move = rewriter.primitive(step);
    View& input = *inputs_of(move)[0];
    View& output = *outputs_of(move)[0];

    const std::optional<StepId> before =
        rewriter.only_reader(input.storage) ? rewriter.writer(input.storage) : std::nullopt;
    if (before &&
        converts(rewriter, rewriter.get<Elementwise>(*before), DataType::Float16, DataType::Float32)) {
      redirect(input, rewriter.get<Elementwise>(*before)->inputs[0]);
      rewriter.remove(*before);
    }
    const std::optional<StepId> after = rewriter.only_reader(output.storage);
    if (after &&
        converts(rewriter, rewriter.get<Elementwise>(*after), DataType::Float32, DataType::Float16)) {
      redirect(output, rewriter.get<Elementwise>(*after)->output);
      rewriter.remove(*after);
    }
    rewriter.replace(step, std::move(move));
  }
}

}  // namespace impasto
