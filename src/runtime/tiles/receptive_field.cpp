#include "runtime/tiles/receptive_field.h"

#include <algorithm>

#include "runtime/tiles/tile.h"

namespace impasto::tiles {

ReceptiveField receptive_field_of(Program lowered, int input, const View& middle) {
  const View picture = lowered.inputs[input];
  std::erase_if(lowered.outputs, [&](const View& output) { return output.storage != middle.storage; });
  const Partition partition(std::move(lowered), 0);
  const OutputRegion region{&partition.passes().back().back(),
                            partition.layout(middle.storage).bounds(middle)};
  std::optional<Box> read;
  for (const StorageBox& piece : build_tile(partition, {&region, 1}).inputs) {
    if (piece.storage == picture.storage) read = hull(read.value_or(piece.box), piece.box);
  }
  const StorageLayout& layout = partition.layout(picture.storage);
  return {read ? extents(layout.positions(picture, *read)) : picture.shape, partition.passes().size() > 1};
}

}  // namespace impasto::tiles
