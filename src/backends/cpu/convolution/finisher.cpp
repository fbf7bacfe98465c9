#include "backends/cpu/convolution/finisher.h"

#include <numeric>

namespace impasto::cpu {
namespace {

/// Removes the first link and gives its number, if it applies `op` with one.
std::optional<float> take_link(Bytecode& chain, Op op) {
  if (chain.empty()) return std::nullopt;
  const BytecodeOp link = chain.front();
  if (link.action != BytecodeOp::Action::Apply || link.op != op ||
      link.operand != BytecodeOp::Operand::Number)
    return std::nullopt;
  chain.erase(chain.begin());
  return static_cast<float>(link.number);
}

/// Removes the first link and gives a slope for each output of the filter, if it is a PReLU by constants.
std::vector<float> take_slopes(Bytecode& chain, const Convolution& conv, const Program& program) {
  const std::size_t outputs = conv.bias.size();
  if (const std::optional<float> slope = take_link(chain, Op::PRelu)) return std::vector(outputs, *slope);
  if (chain.empty()) return {};
  const BytecodeOp link = chain.front();
  if (link.action != BytecodeOp::Action::Apply || link.op != Op::PRelu ||
      link.operand != BytecodeOp::Operand::Input)
    return {};
  const View& view = conv.operands[link.input - 1].view;
  const bool by_channel =
      !varies_along(view, Batch) && !varies_along(view, Row) && !varies_along(view, Column);
  if (!by_channel || !program.is_constant(view) || view.type != DataType::Float32) return {};

  chain.erase(chain.begin());
  const float* values = program.storages[view.storage].constant->values<float>().data() + view.offset;
  std::vector<float> slopes(outputs);
  for (Index i = 0; i < std::ssize(slopes); ++i)
    slopes[i] = values[i % view.shape[Channel] * view.strides[Channel]];
  return slopes;
}

/// The sums are rounded already, so one more rounding changes nothing that could be relied on.
void replace_division(BytecodeOp& link) {
  const bool by_number = link.action == BytecodeOp::Action::Apply && link.op == Op::Div &&
                         link.operand == BytecodeOp::Operand::Number;
  if (!by_number || !std::isnormal(static_cast<float>(1 / link.number))) return;
  link.op = Op::Mul;
  link.number = 1 / link.number;
}

Range phase_range(const Range& positions, int phases, int phase, Index extent) {
  Range range{positions.first * phases + phase, positions.count, positions.step * phases};
  if (range.count > 0 && range.last() >= extent) --range.count;
  return range;
}

/// The steps of the region are multiples of the factor.
Region before_upsampling(Region region, int factor) {
  if (factor == 1) return region;
  for (Range* range : {&region.rows, &region.columns})
    *range = {range->first / factor, range->count, range->step / factor};
  return region;
}

Region pooled(Region region) {
  for (Range* range : {&region.rows, &region.columns}) *range = {range->first / 2, range->count / 2};
  return region;
}

}  // namespace

Finisher::Finisher(const Routines& simd, const Convolution& conv, const Program& program,
                   Index tiles_per_image)
    : simd_(simd),
      bias_(conv.bias),
      epilogue_(copying_chain()),
      operands_(conv.operands),
      gate_(conv.gate),
      max_pool_(conv.max_pool),
      output_(conv.output),
      channels_(conv.output_channels()),
      row_phases_(conv.rows.phases()),
      column_phases_(conv.columns.phases()) {
  bias_.resize(bias_.size() + kLineFloats);
  Bytecode links = to_bytecode(conv.epilogue, FirstInput::InRegister).value();
  if (gate_) {
    if (gate_->activation != Op::Identity)
      epilogue_.push_back({BytecodeOp::Action::Apply, gate_->activation});
    epilogue_.push_back({BytecodeOp::Action::Apply, Op::Mul, BytecodeOp::Operand::Input,
                         static_cast<int>(operands_.size()) + 1});
    epilogue_.insert(epilogue_.end(), links.begin(), links.end());
    return;
  }
  slopes_ = take_slopes(links, conv, program);
  if (!slopes_.empty()) slopes_.resize(bias_.size());
  activation_.low = take_link(links, Op::Max).value_or(-kInfinity);
  activation_.high = take_link(links, Op::Min).value_or(kInfinity);
  std::ranges::for_each(links, replace_division);
  epilogue_.insert(epilogue_.end(), links.begin(), links.end());
  if (conv.norm) statistics_.emplace(*conv.norm, tiles_per_image * conv.phases());
}

Region Finisher::result_of(const Part& part, int first_output, int outputs) const {
  const Tile& tile = part.tile;
  const Range rows{tile.rows.first + part.first_row * tile.rows.step, part.rows, tile.rows.step};
  if (row_phases_ * column_phases_ == 1) return {tile.image, rows, tile.columns, first_output, outputs};
  const int phase = first_output / channels_;
  return {tile.image, phase_range(rows, row_phases_, phase / column_phases_, output_.shape[Row]),
          phase_range(tile.columns, column_phases_, phase % column_phases_, output_.shape[Column]),
          first_output % channels_, outputs};
}

Patch<float> Finisher::place(const Frame& frame, const Part& part, Patch<float> buffer) const {
  const Region region = result_of(part, part.first_output, part.outputs);
  const bool whole = region.rows.count == part.rows && region.columns.count == part.tile.width() &&
                     region.first_channel + region.channels <= channels_;
  if (gate_ || max_pool_ || !whole) return buffer;
  const Box box = box_of(frame.dispatch, output_, region);
  return box.has_rows() ? box.patch() : buffer;
}

std::optional<Patch<float>> Finisher::pooled_place(const Frame& frame, const Part& part) const {
  if (!max_pool_ || statistics_ || epilogue_.size() > 1) return std::nullopt;
  const Box box = box_of(frame.dispatch, output_, pooled(result_of(part, part.first_output, part.outputs)));
  return box.has_rows() ? std::optional(box.patch()) : std::nullopt;
}

void Finisher::look_ahead(const Dispatch& dispatch, const Tile& tile, Lookahead& lookahead) const {
  const auto with_phases = [](const Range& range, int phases) {
    return Range{range.first * phases, range.count * phases, range.step};
  };
  const Region result{tile.image, with_phases(tile.rows, row_phases_),
                      with_phases(tile.columns, column_phases_), 0, channels_};
  for (const auto& [view, upsample] : operands_) {
    if (upsample == 1) add_area(dispatch, view, result, lookahead);
  }
  add_area(dispatch, output_, max_pool_ ? pooled(result) : result, lookahead);
}

void Finisher::finish(const Frame& frame, const Part& part, const Box& sums) const {
  if (gate_) {
    const Region region = result_of(part, 0, channels_);
    const auto half = [&](int index) { return sums.from(0, 0, index * channels_); };
    BoxList boxes;
    boxes.add(half(gate_->activated_half));
    for (const Upsampled& operand : operands_) boxes.add(box_of(frame.dispatch, operand.view, region));
    boxes.add(half(1 - gate_->activated_half));
    boxes.add(box_of(frame.dispatch, output_, region));
    return evaluate(simd_, epilogue_, boxes, region.extents());
  }
  const int end = part.first_output + part.outputs;
  for (int first = part.first_output; first < end;) {
    const int phase = first / channels_;
    const int outputs = std::min(end, (phase + 1) * channels_) - first;
    finish_phase(frame, part, phase, result_of(part, first, outputs),
                 sums.from(0, 0, first - part.first_output));
    first += outputs;
  }
}

void Finisher::finish_phase(const Frame& frame, const Part& part, int phase, Region region,
                            const Box& sums) const {
  const Dispatch& dispatch = frame.dispatch;
  const bool empty = region.rows.count == 0 || region.columns.count == 0;
  if (!needs_pixels()) {
    if (!empty) run_epilogue(dispatch, region, sums, box_of(dispatch, output_, region));
    return;
  }

  if (!empty) run_epilogue(dispatch, region, sums, sums);
  if (max_pool_) {
    region = pooled(region);
    simd_.max_pool(sums.patch(), static_cast<int>(region.rows.count), static_cast<int>(region.columns.count),
                   region.channels);
  }
  if (statistics_) {
    const Index slot = part.tile.index * row_phases_ * column_phases_ + phase;
    simd_.add_moments(sums.patch(), region.rows.count, region.columns.count, region.channels,
                      part.first_row == 0, statistics_->moments(frame.moments, slot, region.first_channel));
  }
  const Box output = box_of(dispatch, output_, region);
  if (!empty && output.data != sums.data) copy_box(simd_, sums, output, region.extents());
}

void Finisher::run_epilogue(const Dispatch& dispatch, const Region& region, const Box& sums,
                            const Box& to) const {
  if (epilogue_.size() == 1 && to.data == sums.data) return;

  // Among every `period`-th pixel, an upsampled operand is evenly strided too.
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
      const auto thinned = [&](const Box& box) {
        return Box{box.from(row, column, 0).data,
                   box.type,
                   {box.strides[0] * row_period, box.strides[1] * column_period, box.strides[2]}};
      };
      const Region some{region.image, region.rows.thinned(row, row_period),
                        region.columns.thinned(column, column_period), region.first_channel, region.channels};
      BoxList boxes;
      boxes.add(thinned(sums));
      for (const auto& [view, upsample] : operands_)
        boxes.add(box_of(dispatch, view, before_upsampling(some, upsample)));
      boxes.add(thinned(to));
      evaluate(simd_, epilogue_, boxes, some.extents());
    }
  }
}

}  // namespace impasto::cpu
