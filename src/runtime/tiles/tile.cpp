#include "runtime/tiles/tile.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/tiles/global_reduction.h"
#include "runtime/tiles/restriction.h"

namespace impasto::tiles {
namespace {

using Role = Partition::Role;

/// Calls `change` on each input view. A gather's data view temporarily gets the gathered axis as an extra
/// axis.
template <class Change>
void for_each_input(Primitive& primitive, const Change& change) {
  auto* gather = std::get_if<Gather>(&primitive);
  if (gather != nullptr) {
    gather->data.shape.push_back(gather->axis_extent);
    gather->data.strides.push_back(gather->axis_stride);
  }
  for (View* input : inputs_of(primitive)) change(*input);
  if (gather != nullptr) {
    gather->axis_stride = gather->data.strides.back();
    gather->data.shape.pop_back();
    gather->data.strides.pop_back();
  }
}

template <class... Numbers>
void append_signature(std::string& signature, const Numbers&... numbers) {
  const auto append = [&]<class T>(const T& each) {
    if constexpr (std::is_arithmetic_v<T>) {
      signature.append(reinterpret_cast<const char*>(&each), sizeof(each));
    } else {
      signature.append(reinterpret_cast<const char*>(each.data()), each.size() * sizeof(each[0]));
    }
  };
  (append(numbers), ...);
}

/// Appends everything that `restricted` may change in a primitive to the signature.
void append_step_signature(std::string& signature, const Primitive& primitive) {
  for (const std::vector<const View*>& views : {inputs_of(primitive), outputs_of(primitive)}) {
    for (const View* view : views)
      append_signature(signature, view->storage, view->offset, view->shape, view->strides);
  }
  std::visit(Overloaded{
                 [&](const Convolution& conv) {
                   append_signature(signature, conv.rows.origins, conv.columns.origins);
                 },
                 [&](const Pad& pad) { append_signature(signature, pad.before); },
                 [&](const Gather& gather) { append_signature(signature, gather.axis_stride); },
                 [&](const Pool& pool) {
                   for (const Pool::Axis& axis : {pool.rows, pool.columns})
                     append_signature(signature, axis.origin, axis.counted_begin, axis.counted_end);
                 },
                 [&](const Resample& resample) {
                   for (const Resample::Axis* axis : {&resample.rows, &resample.columns})
                     append_signature(signature, axis->positions, axis->weights);
                 },
                 [](const auto& /*only_views*/) {},
             },
             primitive);
}

/// Builds a tile's program. It walks backwards from the output regions to find the part of each step that
/// they need (bounds inference), and then forwards to give each box a tile-local storage.
class TileBuilder {
 public:
  explicit TileBuilder(const Partition& partition) : partition_(partition), source_(partition.program()) {}

  Tile build(std::span<const OutputRegion> regions) && {
    for (const OutputRegion& region : regions) {
      pass_ = region.output->pass;
      pending_.insert(region.output->step);
    }
    while (!pending_.empty()) {
      const int step = pending_.extract(std::prev(pending_.end())).value();
      const auto own =
          std::ranges::find(regions, step, [](const OutputRegion& region) { return region.output->step; });
      trace(step, own == regions.end() ? nullptr : &*own);
    }
    for (auto& [storage, boxes] : requested_) {
      for (Box& box : merged(std::move(boxes))) add_input({storage, std::move(box)});
    }
    std::for_each(parts_.rbegin(), parts_.rend(), [&](PartialStep& part) { append(part); });
    for (const OutputRegion& region : regions) {
      if (!region.output->is_global_reduction)
        add_output({result_of(region.output->step).storage, region.box});
    }
    return std::move(tile_);
  }

 private:
  /// A step that is restricted to a box. Its views still refer to the storages of the untiled program.
  struct PartialStep {
    int step = 0;
    Primitive primitive;
    /// For a global reduction, the fraction of the domain that this part covers.
    std::optional<double> reduction_fraction;
  };

  /// A storage of the tile that holds a box of a storage of the untiled program.
  struct LocalStorage {
    Box box;
    StorageId storage = 0;  ///< The storage's id in the tile's program.
  };

  const View& result_of(int step) const { return *outputs_of(source_.steps[step].primitive)[0]; }

  void trace(int step, const OutputRegion* region) {
    const Primitive& primitive = source_.steps[step].primitive;
    if (region != nullptr && region->output->is_global_reduction) {
      for (const View* accumulator : outputs_of(primitive)) request(*accumulator);
      return add_part({step, partial_reduction(primitive, region->box),
                       volume(region->box) / volume(whole(region->output->domain))});
    }
    const View& result = result_of(step);
    std::vector<Box> boxes;
    if (partition_.is_computed_in(pass_, result.storage)) {
      if (auto entry = requested_.extract(result.storage)) boxes = merged(std::move(entry.mapped()));
    }
    if (region != nullptr) boxes.push_back(region->box);
    const StorageLayout& layout = partition_.layout(result.storage);
    const auto part_for = [&](const Box& box) {
      return restricted(primitive, layout.positions(result, box));
    };
    if (boxes.size() > 1) {  // The boxes may overlap once `restricted` has widened them.
      for (Box& box : boxes) box = layout.bounds(*outputs_of(part_for(box))[0]);
      boxes = merged(std::move(boxes));
    }
    for (const Box& box : boxes) add_part({step, part_for(box)});
  }

  void add_part(PartialStep part) {
    for_each_input(part.primitive, [&](const View& input) { request(input); });
    parts_.push_back(std::move(part));
  }

  void request(const View& view) {
    if (partition_.role(view.storage) == Role::SmallConstant) return;
    requested_[view.storage].push_back(partition_.layout(view.storage).bounds(view));
    if (partition_.is_computed_in(pass_, view.storage)) pending_.insert(partition_.writer(view.storage));
  }

  View allocate_local(const StorageBox& piece) {
    View view = tile_.program.allocate(source_.storages[piece.storage].type, extents(piece.box));
    locals_[piece.storage].push_back({piece.box, view.storage});
    append_signature(tile_.signature, piece.storage, view.shape);
    return view;
  }

  void add_input(StorageBox piece) {
    const View local = allocate_local(piece);
    const DataType stored = partition_.stored_type(piece.storage);
    tile_.program.inputs.push_back(stored == local.type ? local
                                                        : tile_.program.allocate(stored, local.shape));
    if (stored != local.type) convert(local, tile_.program.inputs.back(), piece.storage);
    tile_.inputs.push_back(std::move(piece));
  }

  void convert(const View& to, const View& from, StorageId map) {
    tile_.program.steps.push_back(
        {Elementwise{.inputs = {from}, .output = to}, source_.steps[partition_.writer(map)].name});
  }

  const LocalStorage& local_containing(StorageId storage, const Box& box) {
    return *std::ranges::find_if(locals_[storage],
                                 [&](const LocalStorage& each) { return contains(each.box, box); });
  }

  void relocate(View& view) {
    if (partition_.role(view.storage) == Role::SmallConstant) {
      std::vector<Storage>& storages = tile_.program.storages;
      const auto [entry, is_new] = constants_.emplace(view.storage, storages.size());
      if (is_new) storages.push_back(source_.storages[view.storage]);
      view.storage = entry->second;
      return;
    }
    const StorageLayout& layout = partition_.layout(view.storage);
    const LocalStorage& local = local_containing(view.storage, layout.bounds(view));
    view = layout.relocated(view, local.box, local.storage);
  }

  void append(PartialStep& part) {
    Step step{std::move(part.primitive), source_.steps[part.step].name};
    for_each_input(step.primitive, [&](View& input) { relocate(input); });
    for (View* output : outputs_of(step.primitive)) {
      const StorageLayout& layout = partition_.layout(output->storage);
      const StorageBox piece{output->storage, layout.bounds(*output)};
      if (part.reduction_fraction) {
        relocate(*output);
        tile_.outputs.push_back(piece);
      } else {
        *output = layout.relocated(*output, piece.box, allocate_local(piece).storage);
      }
    }
    append_signature(tile_.signature, part.step);
    append_step_signature(tile_.signature, step.primitive);
    tile_.work += work_of(step.primitive);
    if (!part.reduction_fraction) return tile_.program.steps.push_back(std::move(step));
    for (const View& accumulator :
         append_partial_reduction(tile_.program, std::move(step), *part.reduction_fraction))
      tile_.program.outputs.push_back(permuted(accumulator, memory_order(accumulator)));
  }

  /// Adds an output to the tile's program. An output is a whole local storage, which may be larger than the
  /// box.
  void add_output(StorageBox piece) {
    const LocalStorage& local = local_containing(piece.storage, piece.box);
    const Shape shape = extents(piece.local_box = local.box);
    View view{local.storage, source_.storages[piece.storage].type, 0, shape, dense_strides(shape)};
    append_signature(tile_.signature, view.storage);
    if (const DataType stored = partition_.stored_type(piece.storage); stored != view.type) {
      const View converted = tile_.program.allocate(stored, shape);
      convert(converted, view, piece.storage);
      view = converted;
    }
    tile_.program.outputs.push_back(view);
    tile_.outputs.push_back(std::move(piece));
  }

  const Partition& partition_;
  const Program& source_;
  int pass_ = 0;
  std::set<int> pending_;  ///< The steps that are still to be traced.
  /// The requested boxes that no partial step computes yet.
  std::map<StorageId, std::vector<Box>> requested_;
  std::vector<PartialStep> parts_;  ///< The partial steps, in reverse order of execution.
  std::map<StorageId, std::vector<LocalStorage>> locals_;
  std::map<StorageId, StorageId> constants_;
  Tile tile_;
};

}  // namespace

Tile build_tile(const Partition& partition, std::span<const OutputRegion> regions) {
  return TileBuilder(partition).build(regions);
}

}  // namespace impasto::tiles
