#include "runtime/plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace impasto {
namespace {

/// Constants and the storages that fusion left unused take no room. Inputs keep theirs for the whole frame,
/// so that it can run again.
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

Plan::Plan(Program program, const Model& model, Backend& backend, Precision precision)
    : program_(std::move(program)) {
  const CompileContext context{program_, precision, *Internals::state(model).weights};
  for (const auto& [primitive, name] : program_.steps) {
    try {
      kernels_.push_back(backend.compile(primitive, context));
    } catch (const Error& error) {
      fail("node '{}': {}", name, error.what());
    }
    info_.steps.push_back({name, describe(primitive), kernels_.back()->name(), flop_count(primitive),
                           bytes_moved(primitive, precision)});
  }
  memory_ = plan_memory(lifetimes_of(program_, kernels_), kStorageAlignment);
  for (const View& view : program_.outputs) {
    info_.outputs.push_back({model.info().outputs[info_.outputs.size()].name, view.type, view.shape});
  }
  info_.precision = precision;
  info_.arena_bytes = memory_.arena_bytes;
  info_.live_bytes = memory_.live_bytes;
}

void Plan::bind(const Buffer& arena, Backend& backend, CommandQueue& queue) {
  const std::size_t storage_count = program_.storages.size();
  for (std::size_t id = 0; id < storage_count; ++id) locations_.push_back({&arena, memory_.offsets[id]});
  upload_constants(backend, queue);
  for (std::size_t step = 0; step < kernels_.size(); ++step) {
    const Location scratch{&arena, memory_.offsets[storage_count + step]};
    dispatches_.push_back({kernels_[step].get(), locations_, scratch, {0, kernels_[step]->work_items()}});
  }
  frame_ = queue.record(dispatches_);
}

void Plan::upload_constants(Backend& backend, CommandQueue& queue) {
  std::map<StorageId, std::size_t> offsets;
  std::vector<std::byte> image;
  for (const Step& step : program_.steps) {
    for (const View* view : inputs_of(step.primitive)) {
      if (!program_.is_constant(*view) || !offsets.emplace(view->storage, image.size()).second) continue;
      const std::span<const std::byte> bytes = program_.storages[view->storage].constant->bytes();
      image.insert(image.end(), bytes.begin(), bytes.end());
      image.resize(round_up(image.size(), kStorageAlignment));
    }
  }
  constants_ = backend.allocate(image.size());
  for (const auto& [storage, offset] : offsets) locations_[storage] = {constants_.get(), offset};
  queue.write({constants_.get(), 0}, image);
  queue.finish();
}

}  // namespace impasto
