#include "passes/lowering/operators/modulation.h"

#include "passes/fusion/elementwise.h"

namespace impasto::lowering {
namespace {

constexpr int kOutputAxis = 1;
constexpr int kInputAxis = 2;

bool is_copy_or_product(const Elementwise& map) {
  const std::vector<Instruction>& instructions = map.expr.instructions;
  const bool multiplies = instructions.size() == 1 && instructions[0].op == Op::Mul && map.inputs.size() == 2;
  return (instructions.empty() || multiplies) && map.output.type == DataType::Float32 &&
         std::ranges::all_of(map.inputs, [](const View& input) { return input.type == DataType::Float32; });
}

/// Returns the scales as a vector along `axis`, if they vary along no other axis.
std::optional<View> along_only(const View& factors, int axis) {
  if (distinct_count(factors) != (varies_along(factors, axis) ? factors.shape[axis] : 1)) return std::nullopt;
  return View{factors.storage, factors.type, factors.offset, {factors.shape[axis]}, {factors.strides[axis]}};
}

}  // namespace

std::optional<ModulatedWeights> as_modulated(const Value& weights) {
  constexpr int kMaxSteps = 8;
  const ProgramBuilder& builder = *weights.builder;
  if (builder.is_for_training() || builder.is_constant(weights) || weights.shape[0] != 1) return std::nullopt;
  ModulatedWeights result{weights};
  for (int step = 0; step < kMaxSteps; ++step) {
    const auto* writer = std::get_if<Elementwise>(builder.writer_of(result.constant));
    if (writer == nullptr || !is_copy_or_product(*writer) || !builder.program().is_whole(result.constant))
      break;
    const std::optional<Elementwise> map = reindexed_as_output(*writer, result.constant);
    if (!map) break;
    const int main = main_input(*map);
    if (map->inputs.size() == 2) {
      const std::optional<View> of_outputs = along_only(map->inputs[1 - main], kOutputAxis);
      const std::optional<View> factors =
          of_outputs ? of_outputs : along_only(map->inputs[1 - main], kInputAxis);
      if (!factors) break;
      (of_outputs ? result.output_factors : result.input_factors).push_back(weights.with(*factors));
    }
    result.constant = weights.with(map->inputs[main]);
    if (builder.is_constant(result.constant)) return result;
  }
  return std::nullopt;
}

}  // namespace impasto::lowering
