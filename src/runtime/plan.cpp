#include "runtime/plan.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/precision.h"
#include "passes/setup.h"
#include "runtime/fp32_fallback.h"

namespace impasto {
namespace {

/// Returns the lifetime of each storage, and then of each step's scratch. Constants and the storages that
/// fusion left unused have size 0. Inputs stay live for the whole frame, so that it can be rerun.
std::vector<Lifetime> lifetimes_of(const Program& program,
                                   const std::vector<std::unique_ptr<Kernel>>& kernels) {
  const int step_count = static_cast<int>(program.steps.size());
  std::vector<Lifetime> blocks(program.storages.size(), {.first_step = step_count});
  const auto need = [&](const View& view, int step) {
    if (program.is_constant(view)) return;
    Lifetime& block = blocks[view.storage];
    block = {program.storages[view.storage].bytes(), std::min(block.first_step, step),
             std::max(block.last_step, step)};
  };
  for (int step = 0; step < step_count; ++step) {
    for (const View* view : inputs_of(program.steps[step].primitive)) need(*view, step);
    for (const View* view : outputs_of(program.steps[step].primitive)) need(*view, step);
    blocks.push_back({kernels[step]->scratch_bytes(), step, step});
  }
  for (const View& view : program.inputs) {
    need(view, 0);
    need(view, step_count);
  }
  for (const View& view : program.outputs) need(view, step_count);
  // Vector loads read past the end of a block. The padding keeps them out of a block that another thread is
  // writing.
  for (Lifetime& block : blocks) block.bytes += block.bytes > 0 ? kStorageAlignment : 0;
  return blocks;
}

double bytes_moved(const Primitive& primitive, Precision precision) {
  double bytes = 0;
  for (const std::vector<const View*>& views : {inputs_of(primitive), outputs_of(primitive)}) {
    for (const View* view : views) bytes += static_cast<double>(distinct_count(*view) * size_of(view->type));
  }
  if (const auto* conv = std::get_if<Convolution>(&primitive)) {
    bytes += static_cast<double>(conv->filter.extents().count() * (precision == Precision::Fp32 ? 4 : 2));
  }
  return bytes;
}

}  // namespace

Plan::Plan(Program program, WeightCache& weights, Backend& backend, Precision precision,
           IoPlacement placement, Setup setup)
    : program_(std::move(program)),
      setup_steps_(setup == Setup::Once ? hoist_setup_steps(program_) : 0),
      is_dry_(weights.is_dry()) {
  compile_steps(weights, backend, precision);
  if (placement == IoPlacement::Outside) {
    for (const View& view :
         std::span(program_.inputs).first(program_.inputs.size() - int{program_.counts_runs}))
      external_.push_back(view.storage);
    for (const View& view : program_.outputs) external_.push_back(view.storage);
  }
  std::vector<Lifetime> lifetimes = lifetimes_of(program_, kernels_);
  for (const Step& step : std::span(program_.steps).first(setup_steps_)) {
    const StorageId storage = outputs_of(step.primitive)[0]->storage;
    if (std::cmp_greater_equal(lifetimes[storage].last_step, setup_steps_)) setup_outputs_.insert(storage);
  }
  for (const StorageId storage : external_) lifetimes[storage].bytes = 0;
  for (const StorageId storage : setup_outputs_) lifetimes[storage].bytes = 0;
  memory_ = plan_memory(lifetimes, kStorageAlignment);
  for (const View& view : program_.outputs) info_.outputs.push_back({"", view.type, view.shape});
  info_.precision = precision;
  info_.notes = program_.notes;
  info_.arena_bytes = memory_.arena_bytes;
  info_.live_bytes = memory_.live_bytes;
}

void Plan::compile_steps(WeightCache& weights, Backend& backend, Precision precision) {
  const std::size_t count = program_.steps.size();
  std::vector<std::exception_ptr> failures(count);
  std::atomic<std::size_t> failed_step = count;
  std::mutex interpolated_mutex;
  kernels_.resize(count);
  info_.steps.resize(count - setup_steps_);
  const auto compile = [&](std::size_t index) {
    const auto& [primitive, name] = program_.steps[index];
    const Precision step_precision = precision_of(primitive, program_, precision);
    const CompileContext context{program_,
                                 step_precision == precision || backend.accepts(primitive, step_precision)
                                     ? step_precision
                                     : precision,
                                 weights};
    try {
      if (const auto* conv = std::get_if<Convolution>(&primitive); conv != nullptr && conv->other) {
        const std::scoped_lock lock(interpolated_mutex);
        kernels_[index] = compile_interpolated(*conv, backend, context, interpolated_);
      } else {
        kernels_[index] = backend.compile(primitive, context);
      }
    } catch (const Error& error) {
      fail("node '{}': {}", name, error.what());
    } catch (WeightOverflow& overflow) {
      overflow.tag = overflow_tag(name);
      throw;
    }
    if (index < setup_steps_) return;
    info_.steps[index - setup_steps_] = {name, describe(primitive), kernels_[index]->name(),
                                         flop_count(primitive), bytes_moved(primitive, context.precision)};
  };
  // The earliest step's failure is reported, in whichever order the jobs run.
  backend.run_compile_jobs(count, [&](std::size_t index) {
    try {
      if (index < failed_step) compile(index);
    } catch (...) {
      failures[index] = std::current_exception();
      failed_step = index;
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::size_t Plan::setup_bytes() const {
  std::size_t bytes = 0;
  for (const StorageId storage : setup_outputs_)
    bytes += round_up(program_.storages[storage].bytes(), kStorageAlignment);
  return bytes;
}

void Plan::load(Backend& backend, CommandQueue& queue) {
  backend.finalize(kernels_);
  std::size_t end = 0;
  for (const Step& step : program_.steps) {
    for (const View* view : inputs_of(step.primitive)) {
      if ((program_.is_constant(*view) || setup_outputs_.contains(view->storage)) &&
          constant_offsets_.emplace(view->storage, end).second)
        end += round_up(program_.storages[view->storage].bytes(), kStorageAlignment);
    }
  }
  constants_ = backend.allocate(end);
  for (const auto& [storage, offset] : constant_offsets_) {
    if (const std::optional<Tensor>& constant = program_.storages[storage].constant)
      queue.write({constants_.get(), offset}, constant->bytes());
  }
}

Binding Plan::bind(const Buffer& arena, std::span<const Location> io_locations, Location overflow) const {
  const std::size_t storage_count = program_.storages.size();
  Binding binding;
  for (std::size_t id = 0; id < storage_count; ++id)
    binding.locations.push_back({&arena, memory_.offsets[id]});
  for (const auto& [storage, offset] : constant_offsets_)
    binding.locations[storage] = {constants_.get(), offset};
  for (std::size_t i = 0; i < external_.size(); ++i) binding.locations[external_[i]] = io_locations[i];
  const auto ranges_of = [&](const std::vector<const View*>& views) -> std::vector<BufferRange>& {
    std::vector<BufferRange>& ranges = binding.accesses.emplace_back();
    for (const View* view : views)
      ranges.push_back({binding.location(*view), program_.storages[view->storage].bytes()});
    return ranges;
  };
  binding.accesses.reserve(2 * kernels_.size());
  for (std::size_t step = 0; step < kernels_.size(); ++step) {
    const Location scratch{&arena, memory_.offsets[storage_count + step]};
    const std::vector<BufferRange>& reads = ranges_of(inputs_of(program_.steps[step].primitive));
    std::vector<BufferRange>& writes = ranges_of(outputs_of(program_.steps[step].primitive));
    if (const std::size_t bytes = kernels_[step]->scratch_bytes(); bytes > 0)
      writes.push_back({scratch, bytes});
    (step < setup_steps_ ? binding.setup : binding.dispatches)
        .push_back({kernels_[step].get(),
                    binding.locations,
                    scratch,
                    {0, kernels_[step]->work_items()},
                    overflow,
                    overflow_tag(program_.steps[step].name),
                    reads,
                    writes});
  }
  return binding;
}

std::int64_t largest_tensor(const Program& program) {
  std::int64_t largest = 0;
  for (const Step& step : program.steps) {
    // Attention works one matrix at a time, and its broadcast views have far more elements than it reads.
    const bool counts_views = !std::holds_alternative<Attention>(step.primitive) &&
                              !std::holds_alternative<ChannelAttention>(step.primitive);
    for (const std::vector<const View*>& views : {inputs_of(step.primitive), outputs_of(step.primitive)}) {
      for (const View* view : views)
        largest =
            std::max({largest, counts_views ? view->count() : 0, program.storages[view->storage].count});
    }
  }
  return largest;
}

bool has_huge_tensor(const Program& program) {
  return largest_tensor(program) > std::numeric_limits<std::int32_t>::max();
}

std::vector<double> time_dispatches(std::span<const Dispatch> dispatches, CommandQueue& commands) {
  std::vector<std::unique_ptr<CommandBuffer>> command_buffers;
  std::vector<const CommandBuffer*> steps;
  steps.reserve(dispatches.size());
  for (const Dispatch& dispatch : dispatches)
    steps.push_back(command_buffers.emplace_back(commands.record({&dispatch, 1})).get());
  return commands.time(steps);
}

}  // namespace impasto
