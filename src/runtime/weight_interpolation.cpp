#include "runtime/weight_interpolation.h"

#include <algorithm>
#include <utility>

#include "backends/builtins/builtins.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace impasto {
namespace {

using builtins::LerpWeights;
using Chunk = LerpWeights::Chunk;

bool same_constant(const Storage& a, const Storage& b) {
  if (!a.constant || !b.constant) return !a.constant && !b.constant;
  return a.constant->bytes().data() == b.constant->bytes().data() ||
         std::ranges::equal(a.constant->bytes(), b.constant->bytes());
}

void append_chunks(const PackedWeightSpan& first, const PackedWeightSpan& second,
                   const PackedWeightSpan& mixed, std::vector<Chunk>& chunks) {
  const auto items = static_cast<std::int64_t>(divide_up(mixed.bytes, sizeof(LerpWeights::Words)));
  for (std::int64_t begin = 0; begin < items; begin += Chunk::kMaxItems) {
    const auto at = [&](const PackedWeightSpan& weights) {
      return reinterpret_cast<LerpWeights::Words*>(weights.data) + begin;
    };
    chunks.push_back({at(first), at(second), at(mixed),
                      static_cast<int>(std::min(Chunk::kMaxItems, items - begin)), mixed.format});
  }
}

}  // namespace

void pair_weights(Program& program, const Program& other) {
  if (program.steps.size() != other.steps.size() ||
      !std::ranges::equal(program.storages, other.storages, same_constant))
    fail("cannot blend these models: they differ in weights that no convolution holds");
  for (std::size_t step = 0; step < program.steps.size(); ++step) {
    auto* conv = std::get_if<Convolution>(&program.steps[step].primitive);
    if (conv == nullptr) continue;
    const auto& second_conv = std::get<Convolution>(other.steps[step].primitive);
    if (second_conv.filter.key() != conv->filter.key() || second_conv.bias != conv->bias)
      conv->other = {second_conv.filter, second_conv.bias};
  }
}

std::unique_ptr<Kernel> compile_interpolated(Convolution conv, Backend& backend,
                                             const CompileContext& context,
                                             std::vector<InterpolatedKernel>& kernels) {
  InterpolationWeights other = *std::exchange(conv.other, std::nullopt);
  WeightCache unshared;
  const auto compile = [&](WeightCache& weights) {
    return backend.compile(conv, {context.program, context.precision, weights, true});
  };
  std::unique_ptr<Kernel> mixed = compile(unshared);
  std::unique_ptr<Kernel> first = compile(context.weights);
  conv.filter = std::move(other.filter);
  conv.bias = std::move(other.bias);
  kernels.push_back({std::move(first), compile(context.weights), mixed.get()});
  return mixed;
}

WeightInterpolator::WeightInterpolator(std::span<const InterpolatedKernel* const> kernels, Backend& backend,
                                       CommandQueue& commands) {
  std::vector<Chunk> chunks;
  for (const InterpolatedKernel* kernel : kernels) {
    const std::vector<PackedWeightSpan> first = kernel->first->packed_weights();
    const std::vector<PackedWeightSpan> second = kernel->second->packed_weights();
    const std::vector<PackedWeightSpan> mixed = kernel->mixed->packed_weights();
    for (std::size_t i = 0; i < mixed.size(); ++i) append_chunks(first[i], second[i], mixed[i], chunks);
  }
  if (chunks.empty()) return;
  chunk_count_ = std::ssize(chunks);
  chunks_ = backend.allocate(std::span(chunks).size_bytes());
  commands.write({chunks_.get()}, std::as_bytes(std::span(chunks)));
  commands.finish();
}

bool WeightInterpolator::set(double mix, CommandQueue& commands) {
  if (!chunks_ || std::exchange(mix_, mix) == mix) return false;
  commands.run(
      BuiltinLaunch{LerpWeights{reinterpret_cast<const Chunk*>(chunks_->data()), static_cast<float>(mix)},
                    chunk_count_ * Chunk::kMaxItems});
  return true;
}

}  // namespace impasto
