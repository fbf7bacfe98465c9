#include "backends/cpu/convolution/epilogue.h"

#include <numeric>

namespace impasto::cpu {
namespace {

/// If the first instruction applies `op` with a scalar constant, removes it and returns the constant.
std::optional<float> take_scalar_op(Bytecode& bytecode, Op op) {
  if (bytecode.empty()) return std::nullopt;
  const BytecodeOp instruction = bytecode.front();
  if (instruction.action != BytecodeOp::Action::Apply || instruction.op != op ||
      instruction.operand != BytecodeOp::Operand::Number)
    return std::nullopt;
  bytecode.erase(bytecode.begin());
  return static_cast<float>(instruction.number);
}

/// If the first instruction is a PReLU with constant slopes, removes it and returns a slope per filter
/// output.
std::vector<float> take_slopes(Bytecode& bytecode, const Convolution& conv, const Program& program) {
  const std::size_t outputs = conv.bias.size();
  if (const std::optional<float> slope = take_scalar_op(bytecode, Op::PRelu))
    return std::vector(outputs, *slope);
  if (bytecode.empty()) return {};
  const BytecodeOp instruction = bytecode.front();
  if (instruction.action != BytecodeOp::Action::Apply || instruction.op != Op::PRelu ||
      instruction.operand != BytecodeOp::Operand::Input)
    return {};
  const View& view = conv.operands[instruction.input - 1].view;
  const bool by_channel =
      !varies_along(view, Batch) && !varies_along(view, Row) && !varies_along(view, Column);
  if (!by_channel || !program.is_constant(view) || view.type != DataType::Float32) return {};

  bytecode.erase(bytecode.begin());
  const float* values = program.storages[view.storage].constant->values<float>().data() + view.offset;
  std::vector<float> slopes(outputs);
  for (Index i = 0; i < std::ssize(slopes); ++i)
    slopes[i] = values[i % view.shape[Channel] * view.strides[Channel]];
  return slopes;
}

/// Replaces division by a constant with multiplication by its reciprocal. The accumulators carry rounding
/// errors already, so one more rounding is harmless.
void replace_division(BytecodeOp& instruction) {
  const bool by_number = instruction.action == BytecodeOp::Action::Apply && instruction.op == Op::Div &&
                         instruction.operand == BytecodeOp::Operand::Number;
  if (!by_number || !std::isnormal(static_cast<float>(1 / instruction.number))) return;
  instruction.op = Op::Mul;
  instruction.number = 1 / instruction.number;
}

Range phase_range(const Range& positions, int phases, int phase, Index extent) {
  Range range{positions.first * phases + phase, positions.count, positions.step * phases};
  if (range.count > 0 && range.last() >= extent) --range.count;
  return range;
}

/// Maps a region to the image before upsampling. The region's steps must be multiples of `factor`.
ImageRegion before_upsampling(ImageRegion region, int factor) {
  if (factor == 1) return region;
  for (Range* range : {&region.rows, &region.columns})
    *range = {range->first / factor, range->count, range->step / factor};
  return region;
}

ImageRegion pooled(ImageRegion region) {
  for (Range* range : {&region.rows, &region.columns}) *range = {range->first / 2, range->count / 2};
  return region;
}

}  // namespace

Epilogue::Epilogue(const Microkernels& simd, const Convolution& conv, const Program& program,
                   Index tiles_per_image)
    : simd_(simd),
      bias_(conv.bias),
      bytecode_(copy_bytecode()),
      operands_(conv.operands),
      gate_(conv.gate),
      max_pool_(conv.max_pool),
      output_(conv.output),
      channels_(conv.output_channels()),
      row_phases_(conv.rows.phases()),
      column_phases_(conv.columns.phases()) {
  bias_.resize(bias_.size() + kLineFloats);
  Bytecode ops = to_bytecode(conv.epilogue, FirstInput::InRegister).value();
  if (gate_) {
    if (gate_->activation != Op::Identity)
      bytecode_.push_back({BytecodeOp::Action::Apply, gate_->activation});
    bytecode_.push_back({BytecodeOp::Action::Apply, Op::Mul, BytecodeOp::Operand::Input,
                         static_cast<int>(operands_.size()) + 1});
    bytecode_.insert(bytecode_.end(), ops.begin(), ops.end());
    return;
  }
  slopes_ = take_slopes(ops, conv, program);
  if (!slopes_.empty()) slopes_.resize(bias_.size());
  activation_.low = take_scalar_op(ops, Op::Max).value_or(-kInfinity);
  activation_.high = take_scalar_op(ops, Op::Min).value_or(kInfinity);
  std::ranges::for_each(ops, replace_division);
  bytecode_.insert(bytecode_.end(), ops.begin(), ops.end());
  if (conv.norm) statistics_.emplace(*conv.norm, tiles_per_image * conv.phases());
}

ImageRegion Epilogue::result_of(const TilePart& part, int first_output, int outputs) const {
  const Tile& tile = part.tile;
  const Range rows{tile.rows.first + part.first_row * tile.rows.step, part.rows, tile.rows.step};
  if (row_phases_ * column_phases_ == 1) return {tile.image, rows, tile.columns, first_output, outputs};
  const int phase = first_output / channels_;
  return {tile.image, phase_range(rows, row_phases_, phase / column_phases_, output_.shape[Row]),
          phase_range(tile.columns, column_phases_, phase % column_phases_, output_.shape[Column]),
          first_output % channels_, outputs};
}

ImagePatch<float> Epilogue::destination(const RunContext& context, const TilePart& part,
                                        ImagePatch<float> buffer) const {
  const ImageRegion region = result_of(part, part.first_output, part.outputs);
  const bool whole = region.rows.count == part.rows && region.columns.count == part.tile.width() &&
                     region.first_channel + region.channels <= channels_;
  if (gate_ || max_pool_ || !whole) return buffer;
  const Box box = box_of(context.dispatch, output_, region);
  return box.has_rows() ? box.patch() : buffer;
}

std::optional<ImagePatch<float>> Epilogue::pooled_destination(const RunContext& context,
                                                              const TilePart& part) const {
  if (!max_pool_ || statistics_ || bytecode_.size() > 1) return std::nullopt;
  const Box box = box_of(context.dispatch, output_, pooled(result_of(part, part.first_output, part.outputs)));
  return box.has_rows() ? std::optional(box.patch()) : std::nullopt;
}

void Epilogue::add_prefetches(const Dispatch& dispatch, const Tile& tile, Prefetcher& prefetcher) const {
  const auto with_phases = [](const Range& range, int phases) {
    return Range{range.first * phases, range.count * phases, range.step};
  };
  const ImageRegion result{tile.image, with_phases(tile.rows, row_phases_),
                           with_phases(tile.columns, column_phases_), 0, channels_};
  for (const auto& [view, upsample] : operands_) {
    if (upsample == 1) add_prefetch_area(dispatch, view, result, prefetcher);
  }
  add_prefetch_area(dispatch, output_, max_pool_ ? pooled(result) : result, prefetcher);
}

void Epilogue::apply(const RunContext& context, const TilePart& part, const Box& acc) const {
  if (gate_) {
    const ImageRegion region = result_of(part, 0, channels_);
    const auto half = [&](int index) { return acc.from(0, 0, index * channels_); };
    BoxList boxes;
    boxes.add(half(gate_->activated_half));
    for (const Upsampled& operand : operands_) boxes.add(box_of(context.dispatch, operand.view, region));
    boxes.add(half(1 - gate_->activated_half));
    boxes.add(box_of(context.dispatch, output_, region));
    return evaluate(simd_, bytecode_, boxes, region.extents());
  }
  const int end = part.first_output + part.outputs;
  for (int first = part.first_output; first < end;) {
    const int phase = first / channels_;
    const int outputs = std::min(end, (phase + 1) * channels_) - first;
    apply_to_phase(context, part, phase, result_of(part, first, outputs),
                   acc.from(0, 0, first - part.first_output));
    first += outputs;
  }
}

void Epilogue::apply_to_phase(const RunContext& context, const TilePart& part, int phase, ImageRegion region,
                              const Box& acc) const {
  const Dispatch& dispatch = context.dispatch;
  const bool empty = region.rows.count == 0 || region.columns.count == 0;
  if (!needs_pixels()) {
    if (!empty) run_bytecode(dispatch, region, acc, box_of(dispatch, output_, region));
    return;
  }

  if (!empty) run_bytecode(dispatch, region, acc, acc);
  if (max_pool_) {
    region = pooled(region);
    simd_.max_pool(acc.patch(), static_cast<int>(region.rows.count), static_cast<int>(region.columns.count),
                   region.channels);
  }
  if (statistics_) {
    const Index slot = part.tile.index * row_phases_ * column_phases_ + phase;
    simd_.add_moments(acc.patch(), region.rows.count, region.columns.count, region.channels,
                      part.first_row == 0, statistics_->moments(context.moments, slot, region.first_channel));
  }
  const Box output = box_of(dispatch, output_, region);
  if (!empty && output.data != acc.data) copy_box(simd_, acc, output, region.extents());
}

void Epilogue::run_bytecode(const Dispatch& dispatch, const ImageRegion& region, const Box& acc,
                            const Box& to) const {
  if (bytecode_.size() == 1 && to.data == acc.data) return;

  // Over every `period`-th pixel, an upsampled operand has a constant stride too.
  Index row_period = 1;
  Index column_period = 1;
  for (const Upsampled& operand : operands_) {
    if (operand.upsample == 1) continue;
    row_period = std::lcm(row_period, operand.upsample / std::gcd(operand.upsample, region.rows.step));
    column_period =
        std::lcm(column_period, operand.upsample / std::gcd(operand.upsample, region.columns.step));
  }

  for (Index row = 0; row < std::min(row_period, region.rows.count); ++row) {
    for (Index column = 0; column < std::min(column_period, region.columns.count); ++column) {
      const auto subsampled = [&](const Box& box) {
        return Box{box.from(row, column, 0).data,
                   box.type,
                   {box.strides[0] * row_period, box.strides[1] * column_period, box.strides[2]}};
      };
      const ImageRegion some{region.image, region.rows.subsampled(row, row_period),
                             region.columns.subsampled(column, column_period), region.first_channel,
                             region.channels};
      BoxList boxes;
      boxes.add(subsampled(acc));
      for (const auto& [view, upsample] : operands_)
        boxes.add(box_of(dispatch, view, before_upsampling(some, upsample)));
      boxes.add(subsampled(to));
      evaluate(simd_, bytecode_, boxes, some.extents());
    }
  }
}

}  // namespace impasto::cpu
