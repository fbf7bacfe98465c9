#include "passes/fusion/index_maps.h"

#include <ranges>
#include <utility>

namespace impasto {
namespace {

constexpr std::size_t kMaxIndexMaps = 12;

/// A step's output, expressed as positions in one input view. The input may have another extent along an axis
/// that has `positions`.
struct Placement {
  View input;
  View output;
  /// For each axis, the position in the input of each index, or -1 for zeros. It is empty for the identity.
  std::vector<std::vector<std::int64_t>> positions;
  double factor = 1;
};

std::optional<Placement> placement_of(const Elementwise& map) {
  const std::vector<Instruction>& instructions = map.expr.instructions;
  if (map.inputs.size() != 1 || map.inputs[0].type != map.output.type || instructions.size() > 1)
    return std::nullopt;
  Placement placement{map.inputs[0], map.output, {map.output.shape.size(), std::vector<std::int64_t>()}};
  if (instructions.empty()) return placement;
  const auto& [op, arguments] = instructions[0];
  const ExprArg& other = arguments[op == Op::Mul && arguments[0].kind == ExprArg::Kind::Number ? 0 : 1];
  if ((op != Op::Mul && op != Op::Div) || other.kind != ExprArg::Kind::Number) return std::nullopt;
  placement.factor = op == Op::Mul ? other.number : 1 / other.number;
  return placement;
}

std::optional<Placement> placement_of(const Pad& pad) {
  if (pad.input.type != pad.output.type || (pad.border == Border::Constant && pad.constant != 0))
    return std::nullopt;
  Placement placement{pad.input, pad.output};
  for (int axis = 0; axis < pad.output.rank(); ++axis) {
    std::vector<std::int64_t>& positions = placement.positions.emplace_back();
    for (std::int64_t i = 0; pad.output.shape[axis] != pad.input.shape[axis] && i < pad.output.shape[axis];
         ++i)
      positions.push_back(resolve_border(i - pad.before[axis], pad.input.shape[axis], pad.border));
  }
  return placement;
}

/// Matches a concatenation whose parts are slices of one view, as those of a roll are.
std::optional<Placement> placement_of(const Concat& concat) {
  const int axis = concat.axis;
  View whole = *std::ranges::max_element(concat.inputs, {}, &View::count);
  whole.offset = std::ranges::min(concat.inputs, {}, &View::offset).offset;
  const std::int64_t stride = whole.strides[axis];
  if (stride <= 0 || whole.type != concat.output.type) return std::nullopt;
  std::vector<std::int64_t> positions;
  for (const View& part : concat.inputs) {
    const std::int64_t start = (part.offset - whole.offset) / stride;
    if (!same_elements(part, sliced(whole, axis, start, part.shape[axis]))) return std::nullopt;
    for (std::int64_t i = 0; i < part.shape[axis]; ++i) positions.push_back(start + i);
  }
  whole.shape[axis] = std::ranges::max(positions) + 1;
  Placement placement{whole, concat.output, {whole.shape.size(), std::vector<std::int64_t>()}};
  if (!std::ranges::equal(positions, std::views::iota(std::int64_t{0}, std::ssize(positions))))
    placement.positions[axis] = std::move(positions);
  return placement;
}

std::optional<Placement> placement_of(const Rewriter& rewriter, std::optional<StepId> step) {
  if (!step) return std::nullopt;
  std::optional<Placement> placement;
  if (const auto* map = rewriter.get<Elementwise>(*step)) placement = placement_of(*map);
  if (const auto* pad = rewriter.get<Pad>(*step)) placement = placement_of(*pad);
  if (const auto* concat = rewriter.get<Concat>(*step)) placement = placement_of(*concat);
  if (!placement || !rewriter.program().is_whole(placement->output) || placement->input.count() == 0)
    return std::nullopt;
  return placement;
}

/// Inverts a placement. Returns nullopt unless each element of the input's storage appears once in the
/// output.
std::optional<Placement> inverse_of(Placement placement, const Program& program) {
  if (placement.input.shape != placement.output.shape || !program.is_whole(placement.input) ||
      placement.factor != 1)
    return std::nullopt;
  std::swap(placement.input, placement.output);
  for (std::vector<std::int64_t>& positions : placement.positions) {
    std::vector<std::int64_t> sources(positions.size(), -1);
    for (std::int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = i;
    if (std::ranges::count(sources, -1) > 0) return std::nullopt;
    positions = std::move(sources);
  }
  return placement;
}

/// Returns the map from the output to the input.
IndexMap index_map_of(const Placement& placement, std::optional<StepId> step) {
  const AxisOrder order = memory_order(placement.output);
  View input = placement.input;
  input.shape = placement.output.shape;
  std::vector<std::vector<std::int64_t>> positions;
  for (const int axis : order) positions.push_back(placement.positions[axis]);
  return {SeparableTable(permuted(input, order), positions), input.storage, placement.factor, step};
}

}  // namespace

IndexMap IndexMap::between(const View& from, const View& to) {
  return index_map_of({to, from, {from.shape.size(), std::vector<std::int64_t>()}}, std::nullopt);
}

std::vector<IndexMap> index_maps_before(const Rewriter& rewriter, StorageId storage, bool scales) {
  std::vector<IndexMap> maps;
  while (maps.size() < kMaxIndexMaps) {
    const std::optional<Placement> placement = placement_of(rewriter, rewriter.writer(storage));
    if (!placement || (placement->factor != 1 && !scales)) break;
    maps.push_back(index_map_of(*placement, rewriter.writer(storage)));
    storage = placement->input.storage;
  }
  return maps;
}

std::vector<IndexMap> index_maps_after(const Rewriter& rewriter, StorageId storage) {
  std::vector<IndexMap> maps;
  while (maps.size() < kMaxIndexMaps) {
    std::optional<Placement> placement = placement_of(rewriter, rewriter.only_reader(storage));
    if (placement) placement = inverse_of(std::move(*placement), rewriter.program());
    if (!placement) break;
    maps.push_back(index_map_of(*placement, rewriter.only_reader(storage)));
    storage = placement->input.storage;
  }
  return maps;
}

}  // namespace impasto
