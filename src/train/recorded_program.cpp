#include "train/recorded_program.h"

#include "base/fail.h"
#include "passes/optimize.h"

namespace impasto::train {
namespace {

Plan compile_for_training(Program program, Precision precision, Backend& backend) {
  optimize(program, backend, precision, true);
  if (has_huge_tensor(program)) fail("a layer has 2^31 values or more; use a smaller batch");
  WeightCache unshared;
  return {std::move(program), unshared, backend, precision, IoPlacement::Outside};
}

}  // namespace

RecordedProgram::RecordedProgram(Program program, std::span<const Location> ports, Precision precision,
                                 Backend& backend, CommandQueue& commands)
    : commands_(commands), plan_(compile_for_training(std::move(program), precision, backend)) {
  const std::size_t bytes = plan_.info().arena_bytes;
  if (bytes > backend.available_memory())
    fail("a step needs {} MB, and {} MB are free; use a smaller batch", bytes >> 20,
         backend.available_memory() >> 20);
  arena_ = backend.allocate(bytes);
  plan_.load(backend, commands);
  binding_ = plan_.bind(*arena_, ports);
  command_buffer_ = commands.record(binding_.dispatches);
}

}  // namespace impasto::train
