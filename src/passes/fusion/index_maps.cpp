#include "passes/fusion/index_maps.h"

#include <numeric>
#include <ranges>
#include <utility>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr std::size_t kMaxIndexMaps = 12;

/// A step's output, expressed as positions in one input view. The input may have another extent along an axis
/// that has `positions`.
struct Placement {
  View input;
  View output;
  std::vector<std::vector<std::int64_t>> positions;  ///< The positions for each axis, as in `IndexMap::Axis`.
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

/// Returns the map from the output to the input, with the fewest axes.
IndexMap index_map_of(const Placement& placement, std::optional<StepId> step) {
  IndexMap map{.to = placement.input, .factor = placement.factor, .step = step};
  for (const int index : memory_order(placement.output)) {
    IndexMap::Axis axis{placement.output.shape[index], placement.output.strides[index],
                        placement.input.strides[index], placement.positions[index]};
    if (axis.extent == 1) continue;
    if (!map.axes.empty() && map.axes.back().positions.empty() && axis.positions.empty() &&
        map.axes.back().to_stride == axis.to_stride * axis.extent) {
      axis.extent *= map.axes.back().extent;
      map.axes.pop_back();
    }
    map.axes.push_back(std::move(axis));
  }
  return map;
}

/// Returns the axis of `map` that contains a view's axis of this extent and stride, provided that it leaves
/// its positions unchanged.
const IndexMap::Axis* axis_holding(const IndexMap& map, std::int64_t extent, std::int64_t stride) {
  const auto found =
      std::ranges::find_if(map.axes, [&](const IndexMap::Axis& axis) { return axis.from_stride <= stride; });
  const bool holds = found != map.axes.end() && found->positions.empty() &&
                     stride % found->from_stride == 0 &&
                     stride / found->from_stride * (extent - 1) < found->extent;
  return holds ? &*found : nullptr;
}

/// Maps the strided axes of a view through `map`, and returns how far they extend along each of its axes.
/// Clears `is_strided` for the axes that do not stay strided.
Shape carry_strides(const IndexMap& map, const Shape& shape, Strides& strides,
                    std::vector<bool>& is_strided) {
  Shape reaches(map.axes.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_strided[axis] || shape[axis] == 1 || strides[axis] == 0) continue;
    const IndexMap::Axis* holder = axis_holding(map, shape[axis], strides[axis]);
    is_strided[axis] = holder != nullptr;
    if (holder == nullptr) continue;
    const std::int64_t step = strides[axis] / holder->from_stride;
    reaches[holder - map.axes.data()] += step * (shape[axis] - 1);
    strides[axis] = step * holder->to_stride;
  }
  return reaches;
}

/// Maps offsets through `map`. Returns false if, from one of them, the strided axes would run past the end of
/// one of the map's axes.
bool carry_offsets(const IndexMap& map, const Shape& reaches, std::vector<std::int32_t>& offsets) {
  struct Digit {
    FastDivisor from_stride;
    std::int64_t limit;
    std::int64_t to_stride;
    const std::int64_t* positions;
  };
  std::vector<Digit> digits;
  for (const IndexMap::Axis& axis : map.axes) {
    digits.push_back({FastDivisor(axis.from_stride), axis.extent - reaches[digits.size()], axis.to_stride,
                      axis.positions.empty() ? nullptr : axis.positions.data()});
  }
  for (std::int32_t& offset : offsets) {
    if (offset < 0) continue;
    std::int32_t rest = offset;
    std::int64_t moved = map.to.offset;
    bool is_zero = false;
    for (const Digit& digit : digits) {
      const std::int32_t index = digit.from_stride.divide(rest);
      rest -= index * digit.from_stride.value;
      if (index >= digit.limit) return false;
      const std::int64_t position = digit.positions != nullptr ? digit.positions[index] : index;
      is_zero |= position < 0;
      moved += position * digit.to_stride;
    }
    offset = is_zero ? -1 : static_cast<std::int32_t>(moved);
  }
  return true;
}

/// Returns the offset of each element, in row-major order.
std::vector<std::int32_t> offsets_of(const View& view) {
  std::vector offsets(view.count(), static_cast<std::int32_t>(view.offset));
  std::int64_t inner = 1;
  for (int axis = view.rank() - 1; axis >= 0; inner *= view.shape[axis--]) {
    const auto stride = static_cast<std::int32_t>(view.strides[axis]);
    for (std::int64_t i = inner; i < inner * view.shape[axis]; ++i) offsets[i] = offsets[i - inner] + stride;
  }
  return offsets;
}

/// Leaves only the channels strided, and the heads that follow them contiguously.
void keep_rows(const Shape& shape, const Strides& strides, std::vector<bool>& is_strided) {
  const std::vector<bool> may_be = std::exchange(is_strided, std::vector<bool>(shape.size()));
  is_strided.back() = true;
  std::int64_t span = shape.back();
  for (const int axis : memory_order({.shape = shape, .strides = strides}) | std::views::reverse) {
    if (axis + 2 >= std::ssize(shape) || !may_be[axis] || strides[axis] != span) continue;
    is_strided[axis] = true;
    span *= shape[axis];
  }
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

std::optional<MovedTokens> IndexTables::follow(const View& tokens, std::span<const IndexMap> maps,
                                               Indices indices) {
  const auto is_small = [&](const View& view) {
    return program_.storages[view.storage].count <= std::numeric_limits<std::int32_t>::max();
  };
  if (!is_small(tokens) || !std::ranges::all_of(maps, is_small, &IndexMap::to)) return std::nullopt;
  for (; !maps.empty(); maps = maps.first(maps.size() - 1)) {
    Strides strides = tokens.strides;
    std::vector<bool> is_strided(strides.size(), true);
    for (const IndexMap& map : maps) carry_strides(map, tokens.shape, strides, is_strided);
    if (!is_strided.back() || strides.back() != 1) continue;
    if (indices == Indices::OfPixels) {
      std::fill(is_strided.begin(), is_strided.end() - 1, false);
    } else if (std::ranges::count(is_strided, false) > 0) {
      if (indices == Indices::Never) continue;
      keep_rows(tokens.shape, strides, is_strided);
    }
    std::optional<Tokens> moved = through(tokens, maps, is_strided, strides);
    if (!moved) continue;
    if (indices == Indices::OfPixels) {
      moved->shape.erase(moved->shape.begin(), moved->shape.end() - 2);
      moved->strides.erase(moved->strides.begin(), moved->strides.end() - 2);
    }
    return {{std::move(*moved), maps.size()}};
  }
  return std::nullopt;
}

std::optional<Tokens> IndexTables::indexed(const View& tokens) {
  if (tokens.strides.back() != 1 ||
      program_.storages[tokens.storage].count > std::numeric_limits<std::int32_t>::max())
    return std::nullopt;
  std::vector<bool> is_strided(tokens.shape.size(), true);
  keep_rows(tokens.shape, tokens.strides, is_strided);
  // The queries, keys and values differ only in their offsets, and so share a table.
  View at_start = tokens;
  if (std::ranges::min(tokens.strides) >= 0) at_start.offset = 0;
  std::optional<Tokens> listed = through(at_start, {}, is_strided, tokens.strides);
  if (listed) listed->offset += tokens.offset - at_start.offset;
  return listed;
}

/// Returns the tokens after `maps`. `strides` holds the new strides of the strided axes, and the other axes
/// go into an index table.
std::optional<Tokens> IndexTables::through(const View& tokens, std::span<const IndexMap> maps,
                                           const std::vector<bool>& is_strided, const Strides& strides) {
  View listed = tokens;
  for (int axis = 0; axis < tokens.rank(); ++axis) {
    if (is_strided[axis]) listed.shape[axis] = 1;
  }
  const auto trace = [&]() -> std::optional<Table> {
    std::vector<std::int32_t> offsets = offsets_of(listed);
    Strides moving = tokens.strides;
    std::vector<bool> marks = is_strided;
    for (const IndexMap& map : maps) {
      if (!carry_offsets(map, carry_strides(map, tokens.shape, moving, marks), offsets)) return std::nullopt;
    }
    auto inside = offsets | std::views::filter([](std::int32_t offset) { return offset >= 0; });
    if (inside.empty()) return std::nullopt;
    const auto [first, last] = std::ranges::minmax(inside);
    FastDivisor pitch(std::max(last - first, 1));
    for (const std::int32_t offset : inside) {
      if (pitch.divide(offset - first) * pitch.value != offset - first)
        pitch = FastDivisor(std::gcd(pitch.value, offset - first));
    }
    for (std::int32_t& offset : offsets) offset = offset < 0 ? offset : pitch.divide(offset - first);
    return Table{intern(offsets), first, pitch.value, pitch.divide(last - first) + 1};
  };

  std::vector<std::int64_t> key{tokens.offset, tokens.rank()};
  for (int axis = 0; axis < tokens.rank(); ++axis)
    key.insert(key.end(), {tokens.shape[axis], tokens.strides[axis], is_strided[axis]});
  for (const IndexMap& map : maps) {
    key.insert(key.end(), {map.to.offset, std::ssize(map.axes)});
    for (const IndexMap::Axis& axis : map.axes) {
      key.insert(key.end(), {axis.extent, axis.from_stride, axis.to_stride, std::ssize(axis.positions)});
      key.insert(key.end(), axis.positions.begin(), axis.positions.end());
    }
  }
  const auto [known, is_new] = traced_.try_emplace(std::move(key));
  if (is_new) known->second = trace();
  if (!known->second) return std::nullopt;

  const Table& table = *known->second;
  const View& last = maps.empty() ? tokens : maps.back().to;
  Tokens moved = View{last.storage, last.type, table.first, tokens.shape, strides};
  if (std::ranges::count(is_strided, false) == 0) return moved;
  for (int axis = 0; axis < tokens.rank(); ++axis) {
    if (!is_strided[axis]) moved.strides[axis] = 0;
  }
  moved.shape.end()[-2] = table.rows;
  moved.strides.end()[-2] = table.pitch;
  listed.shape.pop_back();
  moved.indices =
      broadcast(*reshaped(table.indices, listed.shape), {tokens.shape.begin(), tokens.shape.end() - 1});
  return moved;
}

View IndexTables::composed(const View& indices, std::int64_t first, std::int64_t step, const View& rows) {
  const auto [known, is_new] = composed_.try_emplace({indices.storage, first, step, rows.storage});
  if (is_new) {
    const std::span<const std::int32_t> targets = values(rows);
    std::vector result(values(indices).begin(), values(indices).end());
    for (std::int32_t& index : result) index = index < 0 ? index : targets[first + step * index];
    known->second = intern(result);
  }
  View view = indices;
  view.storage = known->second.storage;
  return view;
}

std::span<const std::int32_t> IndexTables::values(const View& indices) const {
  return program_.storages[indices.storage].constant->values<std::int32_t>();
}

View IndexTables::intern(const std::vector<std::int32_t>& indices) {
  const std::size_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(indices.data()), std::span(indices).size_bytes()});
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (std::ranges::equal(values(known->second), indices)) return known->second;
  }
  Tensor tensor(DataType::Int32, {std::ssize(indices)});
  std::ranges::copy(indices, tensor.values<std::int32_t>().begin());
  return by_hash_.emplace(hash, program_.add_constant(tensor))->second;
}

}  // namespace impasto
